/* One run of the program under test, in a process group of its own, with no input. */
#pragma once

#include "record/launcher/plan_job.h"
#include "trace/trace.h"

/* Follows a run whose processes start from CONTROL, and so need not record. */
struct attempt_observer {
    struct control control;
    /* Called a few times a second, and once the run has ENDED. Returns whether to end it now. It is
     * for this to report what the processes have noted in their spools. */
    bool (*look)(void *context, const struct folder *folder, bool ended);
    void *context;
};

struct program_under_test {
    char *const *argv;
    const char *check;    /* a shell command that reads the program's output, or NULL */
    const char *recorder; /* the library to inject */
    uint32_t queues;      /* ENV_QUEUES for recorded runs, or 0 to leave it */
    int64_t timeout_ns;   /* for each of the two, beyond the delays; 0 for none */
    int64_t deadline_ns;  /* by time_now_ns(), at which a run is cut short; 0 for none */
    const struct attempt_observer *observer; /* of runs under the recorder, or NULL */
    struct plan_job *plan;                   /* the same; gets the results of each */
};

struct attempt {
    int status; /* as a shell would give it */
    int check_status;
    bool hung;
    bool stopped;   /* by the observer, so that its status says nothing */
    bool cut_short; /* at the deadline, so that it shows nothing */
    int64_t elapsed_ns;
    char *output;     /* the start of its standard output, as UTF-8 */
    char errors[512]; /* the end of its standard error */
};

/* Runs PROGRAM: untouched if it has no observer and RULES is NULL, else under the recorder, after
 * which RULES tell how often each was applied. DELAYS_NS is added to the timeout. *TRACE, unless
 * TRACE is NULL, gets the recording, or NULL if there was no GPU work. Nothing of the group is left
 * running. Fails if the program cannot be started, the recorder fails, or we get a signal to end.
 * Free ATTEMPT either way. */
int attempt_run(struct attempt *attempt, const struct program_under_test *program,
                struct rules *rules, int64_t delays_ns, struct trace **trace, struct error *err);

void attempt_free(struct attempt *attempt);
