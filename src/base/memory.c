#include "base/memory.h"

#include <assert.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

enum {
    CLEANUP_LIMIT = 4 /* one for each module that makes temporary files */
};

static void (*cleanups[CLEANUP_LIMIT])(void);
static void (*reporter)(const struct error *err);

/* A second thread that runs out of memory waits here while the first ends the process. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void memory_add_cleanup(void (*cleanup)(void))
{
    size_t slot = 0;

    pthread_mutex_lock(&lock);
    while (slot < CLEANUP_LIMIT && cleanups[slot] && cleanups[slot] != cleanup)
        slot++;
    assert(slot < CLEANUP_LIMIT);
    cleanups[slot] = cleanup;
    pthread_mutex_unlock(&lock);
}

void memory_set_reporter(void (*report)(const struct error *err))
{
    reporter = report;
}

/* It leaves through _exit(), because other threads may be running, and because the exit handlers
 * and buffers of a forked child are its parent's. */
void memory_exhausted(void)
{
    static const struct error err = {.status = STATUS_MISSING, .text = "out of memory"};

    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < CLEANUP_LIMIT && cleanups[i]; i++)
        cleanups[i]();
    if (reporter)
        reporter(&err);
    else
        fprintf(stderr, "%s: %s\n", program_invocation_short_name, err.text);
    _exit(err.status);
}
