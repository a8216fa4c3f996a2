/* Reading spools, which may still be growing, and may have been scribbled on by their program. */
#pragma once

#include <stdbool.h>

#include "base/array.h"
#include "base/error.h"
#include "record/protocol/spool.h"

struct spool_file {
    char *path;
    struct spool_header header; /* as it was when listed; its texts are terminated */
    uint32_t damaged_chunks;    /* that the latest visit could not read to their end */
};
typedef ARRAY(struct spool_file) spool_array;

/* Appends the spools in FOLDER, by pid. Free SPOOLS either way. */
int spools_list(spool_array *spools, const char *folder, struct error *err);
void spools_free(spool_array *spools);

/* Gets a record that is as large as its type needs, with its text terminated. */
typedef void spool_visitor(void *context, const struct spool_chunk *chunk,
                           const struct spool_record *record);

/* Visits the records of WINDOW, each writer's in order; but a thread's chunks come in any. */
int spool_visit(struct spool_file *spool, uint32_t window, spool_visitor *visit, void *context,
                struct error *err);

/* The latest window before WINDOW of which it has records, or 0. */
uint32_t spool_window_before(const struct spool_file *spool, uint32_t window);

/* Gives the disk space of WINDOW back, where the file system can. */
void spool_discard(const struct spool_file *spool, uint32_t window);
