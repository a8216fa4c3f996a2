weir_library(report FOLDERS format html sql
             USES weir_model weir_live)
weir_embeds(html/html.c html/page/theme.css)
weir_embeds(html/plot.c html/page/plot.css)
weir_embeds(sql/session.c sql/analyses.sql sql/queries.sql)
file(GLOB page_files CONFIGURE_DEPENDS html/page/*)
weir_embeds(html/timeline.c ${page_files})
