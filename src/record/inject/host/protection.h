/* Sees the program's accesses to ranges of its memory, by protecting their pages.
 *
 * An access to a protected page faults. The handler notes it if it lies in a range, and opens the
 * ranges on that page until protection_renew(), so the program goes on as if nothing had happened.
 * A system call would fail with EFAULT instead, so libc.c announces its buffers first.
 *
 * Any thread may call these functions. Each call that changes pages takes a step for each range. */
#pragma once

#include <sys/uio.h>

#include "trace/capture/capture.h"

struct protected_range {
    uint64_t start, end;
    uint32_t captured_op, source; /* the caller's */
    uint8_t access;               /* the kinds that are to be seen; reads only with writes */
    bool outlasts_wait;           /* the caller's too */
    int64_t opened_ns;            /* when the program could first access it unseen, or 0 */
};

/* The stack of the calling thread, which is making an access; NONE if that is not the program's.
 * INSTRUCTION is the one that faulted, or 0 in a system call. Unless it is IN_RANGE, the access
 * only shares a page with a range. */
typedef uint32_t access_locator(uint64_t instruction, bool in_range);

void protection_begin(access_locator *locate);

/* RANGE's pages must be readable and writable. Returns false if there are too many ranges. */
bool protection_add(struct protected_range range);

/* Protects again what has been opened. */
void protection_renew(void);

/* Removes the ranges for which IS_OVER holds. That runs under a lock, and must not fault. */
typedef bool range_test(const struct protected_range *range, void *context);
void protection_remove(range_test *is_over, void *context);

/* Once all ranges are removed: appends what was seen to ACCESSES, unless that is NULL. Returns -1
 * when out of memory. */
int protection_end(host_access_array *accesses);

/* Opens the pages of all ranges for good. */
void protection_abandon(void);

/* In a forked child, which gets its pages and its handler back. */
void protection_forget(void);

/* Between these two, the kernel may make an ACCESS to COUNT BUFFERS, or to any memory if BUFFERS is
 * NULL. The first returns what the second needs. Both keep errno, and are cheap without ranges. */
uint32_t protection_io_begin(const struct iovec *buffers, size_t count, uint8_t access);
void protection_io_end(uint32_t slot);

/* Between these two, SIGSEGV has the program's own action, which it may read and change. */
void protection_suspend(void);
void protection_resume(void);
