/* Writing this process's spool. A failure never reaches the program: it is noted in the header, and
 * nothing more is written. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "record/protocol/control.h"
#include "record/protocol/spool.h"

/* Both are NULL until spool_open() succeeds, and again in a forked child. */
extern struct spool_header *spool;
extern struct control *control;

/* Maps the control file, and makes a spool, in the folder that the environment names. */
bool spool_open(void);

/* In a forked child, which must leave its parent's spool alone. */
void spool_forget(void);

/* Whether the launcher still lives. */
bool spool_has_reader(void);

/* Notes why recording cannot go on. Only the first reason is kept. */
void spool_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

static inline bool spool_failed(void)
{
    return atomic_load_explicit(&spool->problem_claimed, memory_order_relaxed);
}

/* A zeroed writer is ready. Only one thread may use it at a time. */
struct writer {
    struct spool_chunk *chunk;
    int64_t tid;
};

/* Appends the SIZE bytes at RECORD, whose type is set, followed by TEXT unless that is NULL. */
void writer_put(struct writer *writer, uint32_t window, const void *record, size_t size,
                const char *text);

void writer_close(struct writer *writer);

/* Readies chunks for the program's threads, and closes those that they have filled. That spares
 * them the system calls and page faults. For one thread of ours, every few milliseconds. */
void spool_prepare(void);

/* The writer of window SPOOL_ALWAYS, for any thread between these two calls. */
struct writer *definitions_lock(void);
void definitions_unlock(void);

/* Defines TEXT as a name, once, and returns its id; 0 when out of memory. */
uint32_t spool_name(const char *text);
