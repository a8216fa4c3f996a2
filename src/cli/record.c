/* weir record */
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/number.h"
#include "base/outname.h"
#include "base/time.h"
#include "cli/cli.h"
#include "cli/live.h"
#include "model/steps.h"
#include "record/record.h"
#include "trace/capture/capture.h"
#include "trace/store.h"

enum {
    KEY_SKIP = 256,
    KEY_STEPS,
    KEY_STEP,
    KEY_AFTER,
    KEY_DURATION,
    KEY_WINDOW,
    KEY_WAIT,
    KEY_DELAY,
    KEY_KEEP_OVERHEAD,
    KEY_SPOOL,
    KEY_FROM_SPOOL,
    KEY_CAPTURE,
    KEY_CAPTURE_AFTER,
    KEY_STACKS,
};

enum {
    CAPTURED_STEPS = 2,
    WARM_UP_STEPS = 5,
};

static const struct argp_option option_table[] = {
    {"output", 'o', "TRACE", 0, "Where to write the trace (default weir.sqlite)", 0},
    {"step", KEY_STEP, "SEL", 0, "What begins a step: range:GLOB, kernel:GLOB or call:GLOB", 0},
    {"delay", KEY_DELAY, "SEL=TIME", 0, LIVE_DELAY_HELP, 0},
    {"capture", KEY_CAPTURE, "STEPS", OPTION_ARG_OPTIONAL,
     "Also keep the code, arguments and memory of 2 steps, of STEPS, or of `all` that is recorded, "
     "for a replay of the real kernels",
     0},
    {"capture-after", KEY_CAPTURE_AFTER, "N", 0,
     "Capture after N recorded steps (default 5, or 0 with --skip)", 0},
    {"stacks", KEY_STACKS, NULL, 0, "Also keep the file and line of each captured launch", 0},
    {"keep-overhead", KEY_KEEP_OVERHEAD, NULL, 0, "Do not measure the recorder's own cost", 0},
    {"spool", KEY_SPOOL, "FOLDER", 0, "Spool into this new folder, and keep it", 0},
    {"from-spool", KEY_FROM_SPOOL, "FOLDER", 0, "Run nothing: make the trace of a kept spool", 0},
    {NULL, 0, NULL, 0, "One kind of window, in place of the whole run:", 1},
    {"skip", KEY_SKIP, "N", 0, "Begin after N steps", 1},
    {"steps", KEY_STEPS, "N", 0, "Record N steps", 1},
    {"after", KEY_AFTER, "TIME", 0, "Begin this long after the program starts", 2},
    {"duration", KEY_DURATION, "TIME", 0, "Record for this long", 2},
    {"window", KEY_WINDOW, "profiler", 0, "From cudaProfilerStart() to cudaProfilerStop()", 3},
    {"wait", KEY_WAIT, NULL, 0,
     "From each `weir start` to `weir stop`; the second trace is TRACE-2, and so on", 4},
    {0},
};

struct arguments {
    struct record_options record;
    const char *step;
    struct live_delays *delays;
    struct order order;
    bool recover, capture_placed;
    char output[PATH_MAX], spool[PATH_MAX];
    char path[PATH_MAX]; /* of the latest trace */
};

static void mode_set(struct argp_state *state, enum window_mode mode)
{
    struct control *control = &((struct arguments *)state->input)->record.control;

    if (control->mode != WINDOW_WHOLE && control->mode != mode)
        argp_error(state, "give one kind of window: steps, times, --window or --wait");
    control->mode = mode;
}

static error_t name_parse(struct argp_state *state, const char *pattern, char path[PATH_MAX])
{
    struct error err = {0};

    return outname_expand(pattern, path, &err) ? cli_refuse(state, &err) : 0;
}

/* Without --skip, the first steps are taken for warm-up, as far as the window has room for them. */
static void capture_place(struct argp_state *state, struct arguments *arguments)
{
    const struct control *control = &arguments->record.control;
    struct order *order = &arguments->order;

    if (order->steps == ORDER_WHOLE_WINDOW) {
        if (arguments->capture_placed || control->mode == WINDOW_TIMED ||
            control->mode == WINDOW_WAIT)
            argp_error(state, "--capture=all goes with no --capture-after, and no window of time");
        return;
    }
    if (!arguments->capture_placed && !control->skip)
        order->after = control->steps > order->steps
                           ? MIN((control->steps - order->steps) / 3, WARM_UP_STEPS)
                       : control->steps ? 0
                                        : WARM_UP_STEPS;
    if (control->steps && order->after + order->steps > control->steps)
        argp_error(state, "the captured steps do not fit in --steps %u", control->steps);
}

/* An optional value must follow an =, or it is taken for the program. */
static void program_check(struct argp_state *state, char *const *words)
{
    int64_t steps;

    if (!strcmp(words[-1], "--capture") &&
        (!strcmp(*words, "all") || integer_parse(*words, 1, INT32_MAX, &steps)))
        argp_error(state, "write --capture=%s", *words);
}

static error_t arguments_check(struct argp_state *state, struct arguments *arguments)
{
    struct record_options *record = &arguments->record;
    struct error err = {0};

    if (arguments->recover && (record->argv || record->control.mode != WINDOW_WHOLE))
        argp_error(state, "--from-spool takes no program and no window");
    if (!arguments->recover && !record->argv)
        argp_error(state, "name a program to record");
    if ((arguments->capture_placed || arguments->order.stacks) && !record->order)
        argp_error(state, "--%s needs --capture",
                   arguments->order.stacks ? "stacks" : "capture-after");
    if (record->order)
        capture_place(state, arguments);
    if (arguments->step &&
        (record->control.mode == WINDOW_STEPS || arguments->order.steps != ORDER_WHOLE_WINDOW) &&
        record_set_marker(record, arguments->step, &err))
        return cli_refuse(state, &err);
    return 0;
}

static error_t option_parse(int key, char *arg, struct argp_state *state)
{
    struct arguments *arguments = state->input;
    struct record_options *record = &arguments->record;

    switch (key) {
    case 'o':
        return name_parse(state, arg, arguments->output);
    case KEY_STEP:
        arguments->step = arg;
        return 0;
    case KEY_DELAY:
        record->rules = &arguments->delays->rules;
        return live_delay_parse(state, arguments->delays, arg);
    case KEY_CAPTURE:
        record->order = &arguments->order;
        arguments->order.steps = !arg ? CAPTURED_STEPS
                                 : !strcmp(arg, "all")
                                     ? ORDER_WHOLE_WINDOW
                                     : cli_integer(state, "--capture", arg, 1, INT32_MAX);
        return 0;
    case KEY_CAPTURE_AFTER:
        arguments->capture_placed = true;
        arguments->order.after = cli_integer(state, "--capture-after", arg, 0, INT32_MAX);
        return 0;
    case KEY_STACKS:
        arguments->order.stacks = true;
        return 0;
    case KEY_KEEP_OVERHEAD:
        record->keep_overhead = true;
        return 0;
    case KEY_SPOOL:
        record->spool_folder = arguments->spool;
        arguments->recover = false;
        return name_parse(state, arg, arguments->spool);
    case KEY_FROM_SPOOL:
        record->spool_folder = arg;
        arguments->recover = true;
        return 0;
    case KEY_SKIP:
        mode_set(state, WINDOW_STEPS);
        record->control.skip = cli_integer(state, "--skip", arg, 0, INT32_MAX);
        return 0;
    case KEY_STEPS:
        mode_set(state, WINDOW_STEPS);
        record->control.steps = cli_integer(state, "--steps", arg, 1, INT32_MAX);
        return 0;
    case KEY_AFTER:
        mode_set(state, WINDOW_TIMED);
        record->after_ns = cli_duration(state, "--after", arg);
        return 0;
    case KEY_DURATION:
        mode_set(state, WINDOW_TIMED);
        record->duration_ns = cli_duration(state, "--duration", arg);
        if (!record->duration_ns)
            argp_error(state, "--duration must be above 0");
        return 0;
    case KEY_WINDOW:
        if (strcmp(arg, "profiler") != 0)
            argp_error(state, "--window takes only `profiler`");
        mode_set(state, WINDOW_PROFILER);
        return 0;
    case KEY_WAIT:
        mode_set(state, WINDOW_WAIT);
        return 0;
    case ARGP_KEY_ARG:
        record->argv = &state->argv[state->next - 1];
        state->next = state->argc;
        program_check(state, record->argv);
        return 0;
    case ARGP_KEY_END:
        return arguments_check(state, arguments);
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

/* The first window's trace is run.sqlite, and the second's run-2.sqlite. From a spool, it is the
 * last that has no number. */
static void path_choose(struct arguments *arguments, uint32_t window)
{
    const char *output = arguments->output, *name = basename(output), *dot = strrchr(name, '.');
    const char *extension = dot && dot != name ? dot : name + strlen(name);

    if (arguments->recover ? !*arguments->path : window == 1)
        snprintf(arguments->path, sizeof arguments->path, "%s", output);
    else
        snprintf(arguments->path, sizeof arguments->path, "%.*s-%u%s", (int)(extension - output),
                 output, window, extension);
}

/* A mistake in --step must not cost the recording. */
static int steps_mark(struct trace *trace, const char *step, struct error *err)
{
    struct warnings warnings = {0};
    struct error refusal = {0};
    int rc = steps_find(trace, step, &warnings, step ? &refusal : err);

    if (rc && step) {
        warnings_add(&warnings, "--step is ignored: %s", refusal.text);
        rc = steps_find(trace, NULL, &warnings, err);
    }
    warnings_print(&warnings);
    warnings_free(&warnings);
    return rc;
}

static void captured_tell(const struct capture *capture)
{
    int64_t size_bytes = 0;

    array_each (chunk, &capture->chunks)
        size_bytes += chunk->size_bytes;
    diagnostic_print("captured %u ops, with %s of code and data that are not zeros or repeats",
                     capture->deeds.count, size_show(size_bytes).text);
}

static int file_write(const struct arguments *arguments, const struct trace *trace,
                      struct error *err)
{
    struct outfile *out =
        outfile_open(arguments->path, (const char *const *)arguments->record.argv, err);
    int rc = out ? trace_save(trace, out, err) : -1;

    outfile_close(out);
    return rc;
}

/* Where the disk has no room for the capture, it may have for the timeline. */
static int trace_publish(const struct arguments *arguments, struct trace *trace, struct error *err)
{
    struct error refusal = {0};

    if (trace->capture) {
        if (!file_write(arguments, trace, &refusal)) {
            captured_tell(trace->capture);
            return 0;
        }
        diagnostic_print("warning: no capture: %s", refusal.text);
        capture_free(trace->capture);
        trace->capture = NULL;
    }
    return file_write(arguments, trace, err);
}

static const char *trace_store(void *context, struct trace *trace, uint32_t window,
                               struct error *err)
{
    struct arguments *arguments = context;

    path_choose(arguments, window);
    if (steps_mark(trace, arguments->step, err) || trace_publish(arguments, trace, err))
        return NULL;
    diagnostic_print("wrote %s: %u ops, %u streams, %u steps", arguments->path, trace->ops.count,
                     trace->streams.count, trace->steps.count);
    return arguments->path;
}

/* Ends as the program did, so that a shell sees its Ctrl-C. */
static int status_pass_on(int wait_status)
{
    if (WIFEXITED(wait_status))
        return WEXITSTATUS(wait_status);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    signal(WTERMSIG(wait_status), SIG_DFL);
    raise(WTERMSIG(wait_status));
    return 128 + WTERMSIG(wait_status);
}

int cmd_record(int argc, char **argv, struct error *err)
{
    static const struct argp argp = {
        .options = option_table,
        .parser = option_parse,
        .args_doc = "-- PROGRAM [ARGUMENT...]",
        .doc = "Run a CUDA program, and record what it and its child processes do on the GPU.\v"
               "The program's input, output, signals and exit status pass through.\n\n"
               "In the names after -o and --spool, %h is the host, %p the id of this process, "
               "%q{VAR} the value of a variable, and %% a percent sign.\n\n"
               "Example:\n  weir record -o train.sqlite --skip 10 --steps 20 -- python train.py",
    };
    static struct live_delays delays;
    struct arguments arguments = {.delays = &delays,
                                  .output = "weir.sqlite",
                                  .record = {.store = trace_store, .context = &arguments}};
    int wait_status;

    if (cli_parse(&argp, argc, argv, ARGP_IN_ORDER, &arguments, err))
        return -1;

    /* A bad output is better found before a long run than after it. */
    struct outfile *trial =
        outfile_open(arguments.output, (const char *const *)arguments.record.argv, err);

    if (!trial)
        return -1;
    outfile_close(trial);
    if (arguments.recover)
        return record_recover(&arguments.record, err);

    int rc = record_program(&arguments.record, &wait_status, err);

    if (wait_status >= 0)
        live_delays_report_unused(&delays);
    if (rc) {
        if (wait_status <= 0)
            return -1;
        diagnostic_print("%s", err->text);
    }
    return status_pass_on(wait_status);
}
