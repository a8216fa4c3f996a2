weir_library(trace FOLDERS capture export import import/infer import/json import/kineto import/nsys
             import/ranks store
             USES weir_base SQLite::SQLite3 ZLIB::ZLIB ${ZSTD_LIBRARY} ${IBERTY_LIBRARY}
                  Threads::Threads)
weir_embeds(store/schema.c store/views.sql store/indexes.sql)
weir_embeds(capture/store.c capture/views.sql capture/footprints.sql)
weir_embeds(store/host_joins.c store/host_joins.sql)
