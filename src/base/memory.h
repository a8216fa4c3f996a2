/* What happens when memory runs out.
 *
 * No command can do anything useful after a small allocation has failed, so the allocators of
 * base/ do not return then. They remove the process's temporary files, and end it with
 * STATUS_MISSING and a message. That spares every caller an error path that no test would reach.
 *
 * Two kinds of code use the forms with `try` in their names, which return a failure:
 * - an allocation whose size in bytes comes from the input, such as a capture's memory, where the
 *   error should say what was too large;
 * - the injected library, which must never end the program that it is in. It is linked without
 *   memory.c, so the link fails if it can reach an allocator that exits. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

/* Runs the cleanups, reports the error and ends the process. Any thread may call it. */
_Noreturn void memory_exhausted(void);

/* Calls memory_exhausted() if FAILED. */
static inline void memory_check(bool failed)
{
    if (failed)
        memory_exhausted();
}

/* Returns what an allocator of another library returned, and does not return if that is NULL. */
static inline void *memory_need(void *allocated)
{
    memory_check(!allocated);
    return allocated;
}

/* Has memory_exhausted() call CLEANUP, once however often it is added. A cleanup must not allocate.
 * Forked children inherit it, so it must remove only the calling process's own files. */
void memory_add_cleanup(void (*cleanup)(void));

/* Has memory_exhausted() pass its error to REPORT instead of printing it. This is for a child
 * process whose parent prints its errors. */
void memory_set_reporter(void (*report)(const struct error *err));
