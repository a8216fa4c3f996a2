#include "report/html/html.h"

#include "base/embed.h"
#include "base/text.h"

extern const char theme_css[];
EMBED(theme_css, "report/html/page/theme.css");

static const char *html_escape(uint32_t code)
{
    switch (code) {
    case '&':
        return "&amp;";
    case '<':
        return "&lt;";
    case '>':
        return "&gt;";
    case '"':
        return "&quot;";
    case '\'':
        return "&#39;";
    default:
        return NULL;
    }
}

void html_text(FILE *out, const char *text)
{
    text_print_escaped(out, text, html_escape);
}

void html_begin(FILE *out, const char *title, const char *style)
{
    fputs("<!doctype html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
          "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
          "style-src 'unsafe-inline'; script-src 'unsafe-inline'; base-uri 'none'\">\n"
          "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n<title>",
          out);
    html_text(out, title);
    fprintf(out, " - weir</title>\n<style>\n%s\n%s</style>\n</head>\n<body>\n", theme_css, style);
}

void html_end(FILE *out)
{
    fputs("</body>\n</html>\n", out);
}
