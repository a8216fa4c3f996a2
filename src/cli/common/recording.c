/* The launcher has to go on attending to the program, and holds its signals and the recorder's
 * variables. So the answer comes from a child, which starts as the command did and finds the name
 * of the trace in its environment. */
#include "cli/common/recording.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/outname.h"
#include "cli/common/publish.h"
#include "cli/common/restart.h"
#include "record/launcher/process.h"
#include "record/launcher/record.h"

#define ENV_RECORDED "WEIR_RECORDED"

/* Saving this much and running it again for its footprints takes about half a minute. */
#define OPTIONAL_CAPTURE_BYTES (INT64_C(4) << 30)

enum {
    OPTION_END = 0x1200
};

static const struct argp_option options[] = {
    {"output", 'o', "TRACE", 0, "Keep the program's trace here (default weir-PID.sqlite)", 0},
    {"end", OPTION_END, NULL, 0, "End the program once it has been recorded", 0},
    {0},
};

static error_t option_parse(int key, char *arg, struct argp_state *state)
{
    struct recording *recording = state->input;

    if (key != 'o' && key != OPTION_END)
        return ARGP_ERR_UNKNOWN;
    if (!recording->program)
        argp_error(state, "%s needs a program to record, after --", key == 'o' ? "-o" : "--end");
    if (key == 'o')
        recording->output = arg;
    else
        recording->end = true;
    return 0;
}

const struct argp recording_output_argp = {.options = options, .parser = option_parse};
const struct argp recording_argp = {.options = options + 1, .parser = option_parse};

/* A `--` also protects a trace whose name begins with a dash. */
static bool names_trace(const char *word)
{
    struct stat file;

    return !strcmp(word, "-") ||
           (!stat(word, &file) && (*word == '-' || (S_ISREG(file.st_mode) && access(word, X_OK))));
}

int recording_parse(struct recording *recording, const struct argp *argp, int argc, char **argv,
                    void *input, struct error *err)
{
    int dashes = 1;

    while (dashes < argc && strcmp(argv[dashes], "--") != 0)
        dashes++;
    if (dashes + 1 >= argc || (dashes + 2 == argc && names_trace(argv[dashes + 1])))
        return cli_parse(argp, argc, argv, 0, input, err);

    char *words[dashes + 2];

    recording->program = &argv[dashes + 1];
    snprintf(recording->path, sizeof recording->path, "%s", *recording->program);
    memcpy(words, argv, dashes * sizeof *words);
    words[dashes] = recording->path;
    words[dashes + 1] = NULL;
    return cli_parse(argp, dashes + 1, words, 0, input, err);
}

int recording_settle(struct recording *recording, struct error *err)
{
    const char *recorded = recording->program ? getenv(ENV_RECORDED) : NULL;
    char *path = recording->path;

    recording->done = recorded;
    if (recorded)
        snprintf(path, PATH_MAX, "%s", recorded);
    if (!recording_is_due(recording))
        return 0;
    if (recording->output)
        return outname_expand(recording->output, path, err);
    snprintf(path, PATH_MAX, "weir-%d.sqlite", getpid());
    for (int copy = 2; !access(path, F_OK); copy++)
        snprintf(path, PATH_MAX, "weir-%d-%d.sqlite", getpid(), copy);
    return 0;
}

struct answerer {
    const struct recording *recording;
    const struct recording_request *request;
    struct capture_request capture;
    ARRAY(char *) variables; /* as they were before the recorder's, and ENV_RECORDED */
    sigset_t mask;
    bool stored;
    pid_t pid;
};

static int answer_start(struct answerer *answerer, struct error *err)
{
    int failure = process_spawn(&answerer->pid, "/proc/self/exe", cli_command_line,
                                answerer->variables.items, &answerer->mask, false);

    return failure ? error_system(err, failure, "cannot start weir again to answer") : 0;
}

/* An answer that runs the captured kernels must not take memory that the program may yet need. */
static const char *trace_store(void *context, struct trace *trace, uint32_t window,
                               struct error *err)
{
    struct answerer *answerer = context;
    const struct recording *recording = answerer->recording;

    (void)window;
    if (trace_publish(trace, recording->path, answerer->request->step, recording->program, err))
        return NULL;
    answerer->stored = true;
    if (trace->capture && answerer->capture.gpu_is_full && !recording->end)
        diagnostic_print("the GPU has no room to run the capture beside the program, so the answer "
                         "comes when that has ended");
    else if (answer_start(answerer, err))
        return NULL;
    return recording->path;
}

/* A finding or a failure of the command outranks the program's own status. */
static int answer_await(struct answerer *answerer, int program_status, struct error *err)
{
    int status;

    if (!answerer->stored && program_status && !answerer->recording->end)
        return status_pass_on(program_status);
    if (!answerer->stored)
        return error_set(err, STATUS_INPUT, "there is no trace to answer for");
    if (!answerer->pid && answer_start(answerer, err))
        return -1;
    while (waitpid(answerer->pid, &status, 0) < 0)
        if (errno != EINTR)
            return error_system(err, errno, "cannot wait for the answer");
    return status_pass_on(status ?: program_status);
}

static int program_record(struct answerer *answerer, struct error *err)
{
    const struct recording_request *request = answerer->request;
    bool paced = request->need == RECORDING_PACE || request->need == RECORDING_PACE_AND_CAPTURE;
    struct record_options record = {
        .argv = answerer->recording->program,
        .control = {.mode = WINDOW_STEADY, .times_pace = paced && !request->keep_overhead},
        .capture = request->need >= RECORDING_PACE_AND_CAPTURE ? &answerer->capture : NULL,
        .keep_overhead = request->keep_overhead,
        .end_program = answerer->recording->end,
        .stdout_to_stderr = request->owns_stdout,
        .store = trace_store,
        .context = answerer,
    };
    int wait_status;

    answerer->capture = (struct capture_request){
        .steps = CAPTURE_DEFAULT_STEPS,
        .host_watch = request->need == RECORDING_CAPTURE ? HOST_WATCH_PENDING : HOST_WATCH_OFF,
        .limit_bytes = request->need == RECORDING_CAPTURE ? 0 : OPTIONAL_CAPTURE_BYTES,
    };
    record.control.stacks = request->need == RECORDING_CAPTURE ? STACKS_NATIVE : STACKS_DEFAULT;
    if (request->step && record_set_marker(&record, request->step, err))
        return -1;
    if (record_program(&record, &wait_status, err))
        return -1;
    return answer_await(answerer, wait_status, err);
}

int recording_run(struct recording *recording, const struct recording_request *request,
                  struct error *err)
{
    struct answerer answerer = {.recording = recording, .request = request};
    char recorded[sizeof ENV_RECORDED + PATH_MAX];
    int rc = trace_output_check(recording->path, recording->program, err);

    snprintf(recorded, sizeof recorded, ENV_RECORDED "=%s", recording->path);
    sigprocmask(SIG_BLOCK, NULL, &answerer.mask);
    for (char **variable = environ; !rc && *variable; variable++)
        array_push(&answerer.variables, *variable);
    if (!rc) {
        array_push(&answerer.variables, recorded);
        array_push(&answerer.variables, NULL);
    }
    if (!rc)
        rc = program_record(&answerer, err);
    array_free(&answerer.variables);
    return rc;
}
