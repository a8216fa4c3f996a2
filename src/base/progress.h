/* One line on a terminal that tells how a long job is getting on. Nothing is written unless
 * stderr is a terminal, nor in the first half second. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct progress {
    const char *verb, *what; /* borrowed; the verb is "reading" unless it is changed */
    int64_t next_ns;
    bool enabled, shown;
};

struct progress progress_new(void);

/* Shows DONE as a share of TOTAL, or for a TOTAL of 0 as bytes. Cheap, and PROGRESS may be NULL. */
void progress_update(struct progress *progress, int64_t done, int64_t total);

/* Shows what follows the reading, such as "linking". PROGRESS may be NULL. */
void progress_stage(struct progress *progress, const char *stage);

/* Erases the line. */
void progress_clear(struct progress *progress);
