#include "live/attempt.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/number.h"
#include "base/text.h"
#include "base/time.h"
#include "record/convert/convert.h"

enum {
    OUTPUT_LIMIT_BYTES = 64 << 20,
    NOT_STARTED = 127
};

/* Why a wait for a process is over, unless that is a signal. */
enum {
    AWAIT_ENDED = 0,
    AWAIT_LATE = -1,
    AWAIT_STOPPED = -2,
};

#define GRACE_NS (5 * NS_PER_S) /* for a run that is told to end */
#define LOOK_NS (250 * NS_PER_MS)

struct attempt_job {
    char *const *argv;
    int streams[3];
    const struct folder *folder; /* to record into, or NULL */
    const struct attempt_observer *observer;
    const char *recorder;
    uint32_t queues;
    int64_t timeout_ns, deadline_ns;
    sigset_t held, old_mask;
};

/* In the child. What goes wrong is sent back through REPORT, which closes on success. */
static _Noreturn void job_exec(const struct attempt_job *job, int report)
{
    struct error err = {0};

    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    sigprocmask(SIG_SETMASK, &job->old_mask, NULL);
    for (int fd = 0; fd < 3; fd++)
        if (dup2(job->streams[fd], fd) < 0)
            error_system(&err, errno, "cannot run %s", job->argv[0]);
    if (job->folder && job->queues)
        queues_export(job->queues);
    if (!err.status && (!job->folder || !folder_export(job->folder, job->recorder, &err))) {
        execvp(job->argv[0], job->argv);
        error_system(&err, errno, "cannot run %s", job->argv[0]);
    }
    _exit(write(report, &err, sizeof err) == sizeof err ? NOT_STARTED : NOT_STARTED - 1);
}

/* Leaves PID to be reaped. Returns AWAIT_*, or a signal to end. OBSERVER may be NULL. */
static int job_await(const struct attempt_job *job, pid_t pid, int64_t deadline_ns,
                     const struct attempt_observer *observer)
{
    for (int64_t look_at_ns = time_now_ns() + LOOK_NS;;) {
        siginfo_t ended = {0};

        if (waitid(P_PID, pid, &ended, WEXITED | WNOHANG | WNOWAIT) || ended.si_pid)
            return AWAIT_ENDED;
        if (time_now_ns() > deadline_ns)
            return AWAIT_LATE;
        if (observer && time_now_ns() > look_at_ns) {
            if (observer->look(observer->context, job->folder, false))
                return AWAIT_STOPPED;
            look_at_ns = time_now_ns() + LOOK_NS;
        }

        int number = sigtimedwait(&job->held, NULL, &(struct timespec){.tv_nsec = 50 * NS_PER_MS});

        if (number > 0 && number != SIGCHLD)
            return number;
    }
}

static int job_run(const struct attempt_job *job, int *status, struct attempt *attempt,
                   struct error *err)
{
    struct error failure;
    int report[2], wait_status = 0;

    if (pipe2(report, O_CLOEXEC))
        return error_system(err, errno, "cannot run %s", job->argv[0]);

    pid_t pid = fork();

    if (!pid)
        job_exec(job, report[1]);
    if (pid < 0)
        error_system(err, errno, "cannot run %s", job->argv[0]);
    close(report[1]);
    if (read(report[0], &failure, sizeof failure) == sizeof failure)
        error_pass(err, &failure);
    close(report[0]);
    if (pid < 0)
        return -1;

    int64_t timeout_at_ns = job->timeout_ns ? time_now_ns() + job->timeout_ns : INT64_MAX;
    int ending = job_await(job, pid, MIN(timeout_at_ns, job->deadline_ns), job->observer);

    /* Only a launcher such as torchrun can end the workers that it put in groups of their own. */
    if (ending && !kill(-pid, SIGTERM)) {
        int again = job_await(job, pid, time_now_ns() + GRACE_NS, NULL);

        ending = again > 0 ? again : ending;
    }
    /* Until the leader is reaped, its number can be no other group's. */
    kill(-pid, SIGKILL);
    waitpid(pid, &wait_status, 0);
    *status = WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : 128 + WTERMSIG(wait_status);
    attempt->hung = ending == AWAIT_LATE;
    attempt->stopped = ending == AWAIT_STOPPED;
    if (ending > 0) {
        raise(ending); /* it stays held until all is tidied away */
        error_set(err, STATUS_INPUT, "interrupted");
    }
    return err->status ? -1 : 0;
}

static void streams_read(struct attempt *attempt, const struct attempt_job *job, struct error *err)
{
    off_t size = lseek(job->streams[1], 0, SEEK_END), errors = lseek(job->streams[2], 0, SEEK_END);
    off_t room = sizeof attempt->errors - 1;
    char *bytes = zeroed_new(CLAMP(size, 0, OUTPUT_LIMIT_BYTES), 1);

    size = pread(job->streams[1], bytes, CLAMP(size, 0, OUTPUT_LIMIT_BYTES), 0);
    if (size < 0 || pread(job->streams[2], attempt->errors, room, MAX(errors - room, 0)) < 0)
        error_system(err, errno, "cannot read the program's output");
    else
        attempt->output = utf8_repair(bytes, size);
    free(bytes);
}

static int check_run(struct attempt *attempt, const struct program_under_test *program,
                     struct attempt_job job, struct error *err)
{
    job.argv = (char *[]){"sh", "-c", (char *)program->check, NULL};
    job.folder = NULL;
    job.observer = NULL;
    job.streams[0] = job.streams[1];
    job.streams[1] = job.streams[2];
    if (lseek(job.streams[0], 0, SEEK_SET))
        return error_system(err, errno, "cannot read the program's output");
    return job_run(&job, &attempt->check_status, attempt, err);
}

static int streams_run(struct attempt *attempt, const struct program_under_test *program,
                       struct attempt_job *job, struct error *err)
{
    int64_t start_ns = time_now_ns();
    int rc = 0;

    job->streams[0] = open("/dev/null", O_RDONLY | O_CLOEXEC);
    job->streams[1] = memfd_create("output", MFD_CLOEXEC);
    job->streams[2] = memfd_create("errors", MFD_CLOEXEC);
    if (job->streams[0] < 0 || job->streams[1] < 0 || job->streams[2] < 0)
        rc = error_system(err, errno, "cannot make room for the program's output");
    if (!rc)
        rc = job_run(job, &attempt->status, attempt, err);
    attempt->elapsed_ns = time_now_ns() - start_ns;
    if (!rc && program->check && !attempt->hung)
        rc = check_run(attempt, program, *job, err);
    if (!rc) {
        streams_read(attempt, job, err);
        rc = 0;
    }
    for (int i = 0; i < 3; i++)
        if (job->streams[i] >= 0)
            close(job->streams[i]);
    return rc;
}

/* A run whose delays could not be injected must not pass for one that withstood them. */
static int spools_read(const struct folder *folder, struct trace **trace, struct error *err)
{
    spool_array spools = {0};
    int rc = folder_list(folder, &spools, err);

    array_each (spool, &spools)
        if (spool->header.problem_claimed)
            rc = error_set(err, STATUS_MISSING, "the recorder failed: %s", spool->header.problem);
    if (!rc && trace)
        rc = spools_convert(trace, &spools, folder->control, 1, NULL, NULL, err);
    spools_free(&spools);
    return rc;
}

/* The spool folder of the run in progress, or NULL. */
static struct folder *open_folder;
static pid_t open_folder_owner;

static void open_folder_remove(void)
{
    if (open_folder && open_folder_owner == getpid())
        folder_close(open_folder);
}

static int recorded_run(struct attempt *attempt, const struct program_under_test *program,
                        struct attempt_job *job, struct rules *rules, struct trace **trace,
                        struct error *err)
{
    /* Otherwise every run records, so that CUPTI numbers the streams alike in all. */
    static const struct control recording = {.wanted = 1};
    const struct attempt_observer *observer = program->observer;
    struct folder folder;

    if (folder_create(&folder, NULL, observer ? &observer->control : &recording, err))
        return -1;
    job->observer = observer;
    job->folder = open_folder = &folder;
    open_folder_owner = getpid();
    memory_add_cleanup(open_folder_remove);

    bool failed = (rules && folder_add_rules(&folder, rules, err)) ||
                  plan_job_give(program->plan, &folder, err) ||
                  streams_run(attempt, program, job, err);
    int rc = failed ? -1 : plan_job_collect(program->plan, &folder, err);

    if (!rc && observer)
        observer->look(observer->context, &folder, true);
    else if (!rc)
        rc = spools_read(&folder, trace, err);
    if (!rc && rules)
        *rules = *folder.rules;
    job->folder = open_folder = NULL;
    folder_close(&folder);
    return rc;
}

int attempt_run(struct attempt *attempt, const struct program_under_test *program,
                struct rules *rules, int64_t delays_ns, struct trace **trace, struct error *err)
{
    static const int ending[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};
    struct attempt_job job = {
        .argv = program->argv,
        .recorder = program->recorder,
        .queues = program->queues,
        .deadline_ns = program->deadline_ns ? program->deadline_ns : INT64_MAX,
        .timeout_ns = program->timeout_ns ? program->timeout_ns + delays_ns : 0};

    *attempt = (struct attempt){0};
    sigemptyset(&job.held);
    sigaddset(&job.held, SIGCHLD);
    for (size_t i = 0; i < LENGTH(ending); i++) {
        struct sigaction action;

        if (!sigaction(ending[i], NULL, &action) && action.sa_handler != SIG_IGN)
            sigaddset(&job.held, ending[i]);
    }
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &job.held, &job.old_mask);

    int rc = rules || program->observer ? recorded_run(attempt, program, &job, rules, trace, err)
                                        : streams_run(attempt, program, &job, err);

    sigprocmask(SIG_SETMASK, &job.old_mask, NULL);
    attempt->cut_short = attempt->hung && time_now_ns() > job.deadline_ns;
    return rc;
}

void attempt_free(struct attempt *attempt)
{
    free(attempt->output);
    attempt->output = NULL;
}
