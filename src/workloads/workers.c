#include "workloads/workers.h"

#include <assert.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/child.h"
#include "base/time.h"

/* A pthread barrier cannot be broken when a worker dies, so workers poll instead. */
#define POLL_NS (20 * NS_PER_US)

struct worker_slot {
    struct worker_group *group;
    int index;
};

/* Lies in shared memory. */
struct worker_group {
    int count;
    worker_function *work;
    void *context;
    struct worker_slot workers[WORKERS_MAX];
    atomic_int arrivals; /* at all barriers so far */
    atomic_bool failed;
    struct error failure; /* written by the one who set `failed` */
};

static void workers_fail(struct worker_group *group, const struct error *err)
{
    if (!atomic_exchange(&group->failed, true))
        group->failure = *err;
}

int workers_barrier(struct worker_group *group, struct error *err)
{
    int complete = (atomic_fetch_add(&group->arrivals, 1) / group->count + 1) * group->count;

    while (group->arrivals < complete) {
        if (group->failed)
            return error_set(err, STATUS_MISSING, "another worker failed");
        time_sleep(POLL_NS);
    }
    return 0;
}

static void *worker_run(void *argument)
{
    const struct worker_slot *worker = argument;
    struct worker_group *group = worker->group;
    struct error err = {0};

    if (group->work(group, worker->index, group->context, &err))
        workers_fail(group, &err);
    return NULL;
}

static void start_fail(struct worker_group *group, int errnum)
{
    struct error err = {0};

    error_fill(&err, STATUS_MISSING, errnum, "cannot start a worker");
    workers_fail(group, &err);
}

static void threads_run(struct worker_group *group)
{
    pthread_t threads[WORKERS_MAX];
    int started;

    for (started = 0; started < group->count; started++) {
        int errnum = pthread_create(&threads[started], NULL, worker_run, &group->workers[started]);

        if (errnum) {
            start_fail(group, errnum);
            break;
        }
    }
    while (started--)
        pthread_join(threads[started], NULL);
}

static void processes_run(struct worker_group *group)
{
    int status;

    signal(SIGCHLD, SIG_DFL); /* if it was left ignored, wait() would report no deaths */
    for (int index = 0; index < group->count && !group->failed; index++) {
        pid_t pid = fork();

        if (pid < 0)
            start_fail(group, errno);
        if (pid == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            worker_run(&group->workers[index]);
            _exit(0);
        }
    }
    while (wait(&status) > 0) {
        struct error err = {0};

        if (WIFSIGNALED(status))
            error_set(&err, STATUS_MISSING, "a worker died: %s", strsignal(WTERMSIG(status)));
        else if (WEXITSTATUS(status))
            error_set(&err, STATUS_MISSING, "a worker ended with status %d", WEXITSTATUS(status));
        if (err.status)
            workers_fail(group, &err);
    }
}

int workers_run(enum worker_mode kind, int count, worker_function *work, void *context,
                struct error *err)
{
    struct worker_group *group = shared_new(sizeof *group);

    assert(count >= 1 && count <= WORKERS_MAX);
    group->count = count;
    group->work = work;
    group->context = context;
    for (int index = 0; index < count; index++)
        group->workers[index] = (struct worker_slot){group, index};
    if (kind == WORKERS_AS_PROCESSES)
        processes_run(group);
    else if (count > 1)
        threads_run(group);
    else
        worker_run(&group->workers[0]);

    int rc = group->failed ? -1 : 0;

    if (rc)
        *err = group->failure;
    shared_free(group);
    return rc;
}
