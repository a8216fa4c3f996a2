#include "workloads/team.h"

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

struct worker {
    struct team *team;
    int index;
};

/* Lies in shared memory. */
struct team {
    int count;
    team_work *work;
    void *context;
    struct worker workers[TEAM_MAX];
    atomic_int arrivals; /* at all line-ups so far */
    atomic_bool failed;
    struct error failure; /* written by the one who set `failed` */
};

static void team_fail(struct team *team, const struct error *err)
{
    if (!atomic_exchange(&team->failed, true))
        team->failure = *err;
}

int team_line_up(struct team *team, struct error *err)
{
    int complete = (atomic_fetch_add(&team->arrivals, 1) / team->count + 1) * team->count;

    while (team->arrivals < complete) {
        if (team->failed)
            return error_set(err, STATUS_MISSING, "another worker failed");
        time_sleep(POLL_NS);
    }
    return 0;
}

static void *worker_run(void *argument)
{
    const struct worker *worker = argument;
    struct team *team = worker->team;
    struct error err = {0};

    if (team->work(team, worker->index, team->context, &err))
        team_fail(team, &err);
    return NULL;
}

static void start_fail(struct team *team, int errnum)
{
    struct error err = {0};

    error_fill(&err, STATUS_MISSING, errnum, "cannot start a worker");
    team_fail(team, &err);
}

static void threads_run(struct team *team)
{
    pthread_t threads[TEAM_MAX];
    int started;

    for (started = 0; started < team->count; started++) {
        int errnum = pthread_create(&threads[started], NULL, worker_run, &team->workers[started]);

        if (errnum) {
            start_fail(team, errnum);
            break;
        }
    }
    while (started--)
        pthread_join(threads[started], NULL);
}

static void processes_run(struct team *team)
{
    int status;

    signal(SIGCHLD, SIG_DFL); /* if it was left ignored, wait() would report no deaths */
    for (int index = 0; index < team->count && !team->failed; index++) {
        pid_t pid = fork();

        if (pid < 0)
            start_fail(team, errno);
        if (pid == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            worker_run(&team->workers[index]);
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
            team_fail(team, &err);
    }
}

int team_run(enum team_kind kind, int count, team_work *work, void *context, struct error *err)
{
    struct team *team = shared_new(sizeof *team);

    assert(count >= 1 && count <= TEAM_MAX);
    if (!team)
        return error_memory(err);
    team->count = count;
    team->work = work;
    team->context = context;
    for (int index = 0; index < count; index++)
        team->workers[index] = (struct worker){team, index};
    if (kind == TEAM_PROCESSES)
        processes_run(team);
    else if (count > 1)
        threads_run(team);
    else
        worker_run(&team->workers[0]);

    int rc = team->failed ? -1 : 0;

    if (rc)
        *err = team->failure;
    shared_free(team);
    return rc;
}
