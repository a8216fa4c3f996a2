/* weir tune
 *
 * Recording changes a process's environment, and loading a capture may start it anew. So each is a
 * stage in a process of its own, started with the same command line. The first process only owns
 * the folder between them, and removes it however they end. */
#include "report/tune.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "base/text.h"
#include "base/time.h"
#include "cli/common/input.h"
#include "cli/common/publish.h"
#include "cli/common/restart.h"
#include "cli/common/text_output.h"
#include "record/launcher/process.h"
#include "record/launcher/record.h"
#include "replay/footprint/footprint.h"

#define ENV_TUNE_FOLDER "WEIR_TUNE_FOLDER"

enum {
    KEY_STEP = 256,
    KEY_STEPS,
    KEY_ROUNDS,
    KEY_BRANCHES,
    KEY_JSON,
};

enum {
    STAGES = 2,
    COUNT_LIMIT = 10000
};

static const struct argp_option option_table[] = {
    {"output", 'o', "FILE", 0, "Write the plan here", 0},
    {"step", KEY_STEP, "SEL", 0, CLI_STEP_HELP, 0},
    {"steps", KEY_STEPS, "N", 0,
     "Capture N steps, and tune the graphs that they launch (default 2)", 0},
    {"rounds", KEY_ROUNDS, "N", 0, "Time each layout N times; more rounds narrow the bounds", 0},
    {"branches", KEY_BRANCHES, "N", 0,
     "Keep a layout with up to N branches without timing it, as on a GPU that others use too", 0},
    {"json", KEY_JSON, NULL, 0, "Print the answer as one JSON object", 0},
    {0},
};

struct tune_arguments {
    struct record_options record;
    struct capture_request capture;
    struct input input;
    struct tuning tuning;
    const char *output;
    bool json;
    /* The files in the folder. */
    char trace[PATH_MAX], outlines[PATH_MAX], first_run[PATH_MAX];
};

static error_t option_parse(int key, char *arg, struct argp_state *state)
{
    struct tune_arguments *arguments = state->input;
    struct error err = {0};

    switch (key) {
    case 'o':
        arguments->output = arg;
        return 0;
    case KEY_STEP:
        arguments->input.step = arg;
        return record_set_marker(&arguments->record, arg, &err) ? cli_refuse(state, &err) : 0;
    case KEY_STEPS:
        arguments->capture.steps = (uint32_t)cli_integer(state, "--steps", arg, 1, COUNT_LIMIT);
        return 0;
    case KEY_ROUNDS:
        arguments->tuning.rounds = (uint32_t)cli_integer(state, "--rounds", arg, 2, COUNT_LIMIT);
        return 0;
    case KEY_BRANCHES:
        arguments->tuning.branches =
            (uint32_t)cli_integer(state, "--branches", arg, 2, PLAN_BRANCH_LIMIT);
        return 0;
    case KEY_JSON:
        arguments->json = true;
        return 0;
    case ARGP_KEY_ARG:
        arguments->tuning.argv = arguments->record.argv = &state->argv[state->next - 1];
        state->next = state->argc;
        return 0;
    case ARGP_KEY_END:
        if (!arguments->record.argv)
            argp_error(state, "name a program to tune");
        if (arguments->tuning.branches && arguments->tuning.rounds)
            argp_error(state, "--branches times nothing, so it takes no --rounds");
        if (!arguments->output)
            argp_error(state, "give -o the name of the plan, as in -o model.plan");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

/* Returns a wait status, or -1. */
static int stages_run(const struct folder *folder, struct program *prepared, struct error *err)
{
    ARRAY(char *) argv = {0};
    int status = 0;

    array_push(&argv, "/proc/self/exe");
    for (char **word = cli_command_line; *word++;)
        array_push(&argv, *word);
    memory_check(setenv(ENV_TUNE_FOLDER, folder->path, 1));
    for (int stage = 0; !status && stage < STAGES; stage++) {
        struct program program = *prepared;

        status = program_start(&program, argv.items, err);
        while (!status && !program.ended) {
            poll(&(struct pollfd){.fd = program.signals, .events = POLLIN}, 1, -1);
            program_attend(&program);
        }
        status = status ?: program.wait_status;
    }
    array_free(&argv);
    return status;
}

/* What is missing is better found out before the program's warm-up than after it. */
static int folder_own(const struct tune_arguments *arguments, struct error *err)
{
    struct program prepared = {0};
    struct folder folder;
    int status = -1;

    if (output_check(arguments->output, OUTPUT_PLAN, NULL, err) || footprints_check(err))
        return -1;
    program_prepare(&prepared);
    if (!folder_create(&folder, NULL, &(struct control){0}, err)) {
        status = stages_run(&folder, &prepared, err);
        folder_close(&folder);
    }
    program_release(&prepared);
    return status < 0 ? -1 : status_pass_on(status);
}

static const char *trace_store(void *context, struct trace *trace, uint32_t window,
                               struct error *err)
{
    const struct tune_arguments *arguments = context;

    (void)window;
    return trace_publish(trace, arguments->trace, arguments->input.step, arguments->record.argv,
                         err)
               ? NULL
               : arguments->trace;
}

static int first_run_save(const struct tune_arguments *arguments, const struct plan_job *job,
                          int64_t elapsed_ns, struct error *err)
{
    struct outfile *outlines = outfile_open(arguments->outlines, NULL, err);
    struct outfile *facts = outlines ? outfile_open(arguments->first_run, NULL, err) : NULL;

    if (facts) {
        outlines_write(outfile_stream(outlines), job->outlines.items, job->outlines.count);
        fwrite(&(struct first_run){elapsed_ns, job->result}, sizeof(struct first_run), 1,
               outfile_stream(facts));
    }

    bool failed = !facts || outfile_commit(outlines, err) || outfile_commit(facts, err);

    outfile_close(outlines);
    outfile_close(facts);
    return failed ? -1 : 0;
}

static int program_capture(struct tune_arguments *arguments, struct error *err)
{
    struct record_options *record = &arguments->record;
    struct plan_job job = {.wants_outlines = true};
    int64_t start_ns = time_now_ns();
    int wait_status;

    unsetenv(ENV_TUNE_FOLDER);
    record->control.mode = WINDOW_STEADY;
    record->capture = &arguments->capture;
    record->plan = &job;
    record->end_program = record->stdout_to_stderr = true;
    record->store = trace_store;
    record->context = arguments;

    int rc = record_program(record, &wait_status, err);

    if (!rc && wait_status)
        rc = status_pass_on(wait_status);
    else if (!rc && access(arguments->trace, F_OK))
        rc = error_set(err, STATUS_INPUT, "there is nothing to tune, as no steps were recorded");
    rc = rc ?: first_run_save(arguments, &job, time_now_ns() - start_ns, err);
    plan_job_free(&job);
    return rc;
}

static int first_run_load(struct tune_arguments *arguments, struct error *err)
{
    struct tuning *tuning = &arguments->tuning;
    FILE *in = fopen(arguments->first_run, "re");
    bool whole = in && fread(&tuning->first_run, sizeof tuning->first_run, 1, in);

    if (in)
        fclose(in);
    if (!whole)
        return error_system(err, errno, "cannot read %s", arguments->first_run);
    arguments->input.path = arguments->trace;
    if (outlines_read(&tuning->first_outlines, arguments->outlines, err) ||
        input_load(&arguments->input, err))
        return -1;
    if (!arguments->input.trace->capture)
        return error_set(err, STATUS_INPUT,
                         "there is nothing to tune, as no steps were captured: give the program "
                         "more, or say what starts one with --step");
    return footprints_need(&arguments->input, NULL, err);
}

static int plan_find(struct tune_arguments *arguments, struct error *err)
{
    struct tuning *tuning = &arguments->tuning;

    if (first_run_load(arguments, err) || cli_make_room(arguments->input.trace->capture, err))
        return -1;
    unsetenv(ENV_TUNE_FOLDER);
    tuning->control = arguments->record.control;
    tuning->model = arguments->input.model;
    tuning->warnings = &arguments->input.warnings;

    struct outfile *out =
        tuning_run(tuning, err) ? NULL : output_open(arguments->output, OUTPUT_PLAN, NULL, err);

    if (out)
        outlines_write(outfile_stream(out), tuning->job.plan.items, tuning->job.plan.count);

    bool failed = !out || outfile_commit(out, err);
    FILE *text = failed ? NULL : text_output(arguments->json);

    outfile_close(out);
    if (failed || (text && tuning_print(tuning, arguments->output, text, err)) ||
        (arguments->json && tuning_print_json(tuning, arguments->output, stdout, err)))
        return -1;
    return tuning->result == TUNING_UNVERIFIED || tuning->result == TUNING_DIFFERED ? STATUS_FINDING
                                                                                    : STATUS_OK;
}

int cmd_tune(int argc, char **argv, struct error *err)
{
    static const struct argp argp = {
        .options = option_table,
        .parser = option_parse,
        .args_doc = "-o FILE -- PROGRAM [ARGUMENT...]",
        .doc = "Find the nodes of a program's CUDA graphs that can run side by side, verify and "
               "time that with the real kernels, and write a plan for `weir run --plan`. It starts "
               "the program several times, and ends each run once it has seen enough.\v"
               "Example:\n  weir tune -o model.plan -- python serve.py",
    };
    struct tune_arguments arguments = {
        .capture = {.steps = CAPTURE_DEFAULT_STEPS, .host_watch = HOST_WATCH_OFF}};
    const char *folder = getenv(ENV_TUNE_FOLDER);

    if (cli_parse(&argp, argc, argv, ARGP_IN_ORDER, &arguments, err))
        return -1;
    if (!folder)
        return folder_own(&arguments, err);
    snprintf(arguments.trace, PATH_MAX, "%s/capture.sqlite", folder);
    snprintf(arguments.outlines, PATH_MAX, "%s/outlines", folder);
    snprintf(arguments.first_run, PATH_MAX, "%s/first-run", folder);

    int rc = access(arguments.first_run, F_OK) ? program_capture(&arguments, err)
                                               : plan_find(&arguments, err);

    tuning_free(&arguments.tuning);
    input_close(&arguments.input);
    return rc;
}
