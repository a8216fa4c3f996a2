#include "shake/attempt.h"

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
#include "record/folder.h"

enum {
    OUTPUT_LIMIT_BYTES = 64 << 20,
    NOT_STARTED = 127
};

#define GRACE_NS (5 * NS_PER_S) /* for a run that is told to end */

struct job {
    char *const *argv;
    int streams[3];
    const struct folder *folder; /* to record into, or NULL */
    const char *recorder;
    uint32_t queues;
    int64_t timeout_ns;
    sigset_t held, old_mask;
};

static int environment_set(const struct job *job, struct error *err)
{
    char queues[16];

    snprintf(queues, sizeof queues, "%u", job->queues);
    if (job->queues && setenv(ENV_QUEUES, queues, true))
        return error_memory(err);
    return folder_export(job->folder, job->recorder, err);
}

/* In the child. What goes wrong is sent back through REPORT, which closes on success. */
static _Noreturn void job_exec(const struct job *job, int report)
{
    struct error err = {0};

    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    sigprocmask(SIG_SETMASK, &job->old_mask, NULL);
    for (int fd = 0; fd < 3; fd++)
        if (dup2(job->streams[fd], fd) < 0)
            error_system(&err, errno, "cannot run %s", job->argv[0]);
    if (!err.status && (!job->folder || !environment_set(job, &err))) {
        execvp(job->argv[0], job->argv);
        error_system(&err, errno, "cannot run %s", job->argv[0]);
    }
    _exit(write(report, &err, sizeof err) == sizeof err ? NOT_STARTED : NOT_STARTED - 1);
}

/* Returns 0 once PID has ended, leaving it to be reaped; else a signal to end, or -1 after
 * TIMEOUT_NS, unless that is 0. */
static int job_await(const struct job *job, pid_t pid, int64_t timeout_ns)
{
    int64_t deadline_ns = time_now_ns() + timeout_ns;

    for (;;) {
        siginfo_t ended = {0};

        if (waitid(P_PID, pid, &ended, WEXITED | WNOHANG | WNOWAIT) || ended.si_pid)
            return 0;
        if (timeout_ns && time_now_ns() > deadline_ns)
            return -1;

        int number = sigtimedwait(&job->held, NULL, &(struct timespec){.tv_nsec = 50 * NS_PER_MS});

        if (number > 0 && number != SIGCHLD)
            return number;
    }
}

static int job_run(const struct job *job, int *status, bool *hung, struct error *err)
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

    int ending = job_await(job, pid, job->timeout_ns);

    /* Only a launcher such as torchrun can end the workers that it put in groups of their own. */
    if (ending && !kill(-pid, SIGTERM)) {
        int again = job_await(job, pid, GRACE_NS);

        ending = again > 0 ? again : ending;
    }
    /* Until the leader is reaped, its number can be no other group's. */
    kill(-pid, SIGKILL);
    waitpid(pid, &wait_status, 0);
    *status = WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : 128 + WTERMSIG(wait_status);
    *hung = ending < 0;
    if (ending > 0) {
        raise(ending); /* it stays held until all is tidied away */
        error_set(err, STATUS_INPUT, "interrupted");
    }
    return err->status ? -1 : 0;
}

static int streams_read(struct attempt *attempt, const struct job *job, struct error *err)
{
    off_t size = lseek(job->streams[1], 0, SEEK_END), errors = lseek(job->streams[2], 0, SEEK_END);
    off_t room = sizeof attempt->errors - 1;
    char *bytes = zeroed_new(CLAMP(size, 0, OUTPUT_LIMIT_BYTES), 1);

    if (!bytes)
        return error_memory(err);
    size = pread(job->streams[1], bytes, CLAMP(size, 0, OUTPUT_LIMIT_BYTES), 0);
    if (size < 0 || pread(job->streams[2], attempt->errors, room, MAX(errors - room, 0)) < 0)
        error_system(err, errno, "cannot read the program's output");
    else if (!(attempt->output = utf8_repair(bytes, size)))
        error_memory(err);
    free(bytes);
    return attempt->output ? 0 : -1;
}

static int check_run(struct attempt *attempt, const struct subject_program *program, struct job job,
                     struct error *err)
{
    job.argv = (char *[]){"sh", "-c", (char *)program->check, NULL};
    job.folder = NULL;
    job.streams[0] = job.streams[1];
    job.streams[1] = job.streams[2];
    if (lseek(job.streams[0], 0, SEEK_SET))
        return error_system(err, errno, "cannot read the program's output");
    return job_run(&job, &attempt->check_status, &attempt->hung, err);
}

static int streams_run(struct attempt *attempt, const struct subject_program *program,
                       struct job *job, struct error *err)
{
    int64_t start_ns = time_now_ns();
    int rc = 0;

    job->streams[0] = open("/dev/null", O_RDONLY | O_CLOEXEC);
    job->streams[1] = memfd_create("output", MFD_CLOEXEC);
    job->streams[2] = memfd_create("errors", MFD_CLOEXEC);
    if (job->streams[0] < 0 || job->streams[1] < 0 || job->streams[2] < 0)
        rc = error_system(err, errno, "cannot make room for the program's output");
    if (!rc)
        rc = job_run(job, &attempt->status, &attempt->hung, err);
    attempt->elapsed_ns = time_now_ns() - start_ns;
    if (!rc && program->check && !attempt->hung)
        rc = check_run(attempt, program, *job, err);
    if (!rc)
        rc = streams_read(attempt, job, err);
    for (int i = 0; i < 3; i++)
        if (job->streams[i] >= 0)
            close(job->streams[i]);
    return rc;
}

/* A run whose delays could not be injected must not pass for one that withstood them. */
static int spools_read(const struct folder *folder, struct trace **trace, struct error *err)
{
    spool_array spools = {0};
    int rc = spools_list(&spools, folder->path, err);

    if (!rc && folder->control->spool_errno)
        rc = error_system(err, folder->control->spool_errno, "cannot write in %s", folder->path);
    array_each (spool, &spools)
        if (spool->header.problem_claimed)
            rc = error_set(err, STATUS_MISSING, "the recorder failed: %s", spool->header.problem);
    if (!rc && trace)
        rc = spools_convert(trace, &spools, folder->control, 1, NULL, NULL, err);
    spools_free(&spools);
    return rc;
}

static int recorded_run(struct attempt *attempt, const struct subject_program *program,
                        struct job *job, struct rules *rules, struct trace **trace,
                        struct error *err)
{
    struct folder folder;

    /* Every such run records, so that CUPTI numbers the streams alike in all. */
    if (folder_create(&folder, NULL, &(struct control){.wanted = 1}, err))
        return -1;
    job->folder = &folder;

    int rc = folder_add_rules(&folder, rules, err) || streams_run(attempt, program, job, err)
                 ? -1
                 : spools_read(&folder, trace, err);

    if (!rc)
        *rules = *folder.rules;
    job->folder = NULL;
    folder_close(&folder);
    return rc;
}

int attempt_run(struct attempt *attempt, const struct subject_program *program, struct rules *rules,
                int64_t delays_ns, struct trace **trace, struct error *err)
{
    static const int ending[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};
    struct job job = {.argv = program->argv,
                      .recorder = program->recorder,
                      .queues = program->queues,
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

    int rc = rules ? recorded_run(attempt, program, &job, rules, trace, err)
                   : streams_run(attempt, program, &job, err);

    sigprocmask(SIG_SETMASK, &job.old_mask, NULL);
    return rc;
}

void attempt_free(struct attempt *attempt)
{
    free(attempt->output);
    attempt->output = NULL;
}
