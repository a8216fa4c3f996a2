/* Child processes that use CUDA on their parent's behalf.
 *
 * The parent never initialises CUDA. So it can go on forking, each child starts with a fresh
 * driver, and a child that hangs can be killed, which also frees the GPU. A child sees its parent's
 * memory as it was at the fork, and passes results back through shared_new() memory. It dies with
 * its parent. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

/* A zeroed child is not running. */
struct child {
    pid_t pid;
    int socket;
    _Atomic uint32_t *pulse;
};

/* Does one REQUEST, in the child. After a failure the child ends. */
typedef int child_function(void *context, uint8_t request, struct error *err);

/* Forks a child that waits for requests. Call it with no other threads. */
int child_start(struct child *child, child_function *serve, void *context, struct error *err);

/* Has each of COUNT children do REQUEST, at once, and waits for all. Fails with the error of the
 * first that fails or dies, and when none has called child_pulse() for QUIET_NS plus the grace
 * that WEIR_WATCHDOG sets; that message says that DOING hung. */
int children_ask(const struct child *children, size_t count, uint8_t request, int64_t quiet_ns,
                 const char *doing, struct error *err);

/* Kills the children that are running. The driver takes a while to clean up after a process, and
 * can do so for many at once. */
void children_kill(const struct child *children, size_t count);

/* Kills them, waits for their end, and zeroes them. */
void children_stop(struct child *children, size_t count);

/* Has a new child do request 0, and stops it. */
int child_run(child_function *serve, void *context, const char *doing, struct error *err);

/* In any thread of a child: shows that it is making progress. Cheap. */
void child_pulse(void);

/* In any thread of a child: fails the request with ERR, whatever the other threads are doing. */
_Noreturn void child_fail(const struct error *err);

/* Zeroed memory that children started later share with their parent. */
void *shared_new(size_t size_bytes);

/* Accepts NULL. */
void shared_free(void *memory);
