/* weir record */
#include <string.h>

#include "base/number.h"
#include "base/outname.h"
#include "base/time.h"
#include "cli/common/cli.h"
#include "cli/common/live.h"
#include "cli/common/publish.h"
#include "record/launcher/record.h"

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
    KEY_WATCH_HOST,
    KEY_STACKS,
    KEY_NO_STACKS,
};

enum {
    WARM_UP_STEPS = 5
};

static const struct argp_option option_table[] = {
    {"output", 'o', "TRACE", 0, "Where to write the trace (default weir.sqlite)", 0},
    {"step", KEY_STEP, "SEL", 0,
     "What begins a step: range:GLOB, kernel:GLOB, call:GLOB, at:FILE:LINE or func:GLOB", 0},
    {"delay", KEY_DELAY, "SEL=TIME", 0, LIVE_DELAY_HELP, 0},
    {"capture", KEY_CAPTURE, "STEPS", OPTION_ARG_OPTIONAL,
     "Also keep the code, arguments and memory of 2 steps, of STEPS, or of `all` that is recorded, "
     "for a replay of the real kernels",
     0},
    {"capture-after", KEY_CAPTURE_AFTER, "N", 0,
     "Capture after N recorded steps (default: once they are steady, and no sooner than after 5; "
     "with --skip, 0)",
     0},
    {"watch-host", KEY_WATCH_HOST, "WHEN", 0,
     "When a capture sees the host's accesses to an op's pinned memory: while the op is `pending` "
     "(default); `all`, which also shows which waits the host needs; or `off`",
     0},
    {"stacks", KEY_STACKS, NULL, 0,
     "Keep the file and line of every launch from C or C++ too; with --capture, of those captured",
     0},
    {"no-stacks", KEY_NO_STACKS, NULL, 0, "Keep no files and lines, not even Python's", 0},
    {"keep-overhead", KEY_KEEP_OVERHEAD, NULL, 0, "Do not measure the recorder's own cost", 0},
    {"spool", KEY_SPOOL, "FOLDER", 0, "Spool into this new folder, and keep it", 0},
    {"from-spool", KEY_FROM_SPOOL, "FOLDER", 0, "Run nothing: make the trace of a kept spool", 0},
    {NULL, 0, NULL, 0, "One kind of window, in place of the whole run:", 1},
    {"skip", KEY_SKIP, "N", 0, "Begin after N steps", 1},
    {"steps", KEY_STEPS, "N", 0, "Record N steps", 1},
    {"after", KEY_AFTER, "TIME", 0, "Begin this long after the program starts", 2},
    {"duration", KEY_DURATION, "TIME", 0, "Record for this long", 2},
    {"window", KEY_WINDOW, "KIND", 0,
     "`steady`: some steps once the loop has warmed up; `profiler`: from cudaProfilerStart() to "
     "cudaProfilerStop()",
     3},
    {"wait", KEY_WAIT, NULL, 0,
     "From each `weir start` to `weir stop`; the second trace is TRACE-2, and so on", 4},
    {0},
};

struct record_args {
    struct record_options record;
    const char *step;
    struct live_delays *delays;
    struct capture_request capture;
    bool recover, capture_placed;
    char output[PATH_MAX], spool[PATH_MAX];
    char path[PATH_MAX]; /* of the latest trace */
};

static void mode_set(struct argp_state *state, enum window_mode mode)
{
    struct control *control = &((struct record_args *)state->input)->record.control;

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
static void capture_place(struct argp_state *state, struct record_args *arguments)
{
    const struct control *control = &arguments->record.control;
    struct capture_request *capture = &arguments->capture;

    if (control->mode == WINDOW_STEADY) {
        if (arguments->capture_placed || capture->steps == CAPTURE_WHOLE_WINDOW)
            argp_error(state, "--window steady goes with no --capture-after and no --capture=all");
        return;
    }
    if (capture->steps == CAPTURE_WHOLE_WINDOW) {
        if (arguments->capture_placed || control->mode == WINDOW_TIMED ||
            control->mode == WINDOW_WAIT)
            argp_error(state, "--capture=all goes with no --capture-after, and no window of time");
        return;
    }
    capture->awaits_steady = !arguments->capture_placed && !control->steps;
    if (!arguments->capture_placed && !control->skip)
        capture->warm_up_steps = control->steps > capture->steps
                                     ? MIN((control->steps - capture->steps) / 3, WARM_UP_STEPS)
                                 : control->steps ? 0
                                                  : WARM_UP_STEPS;
    if (control->steps && capture->warm_up_steps + capture->steps > control->steps)
        argp_error(state, "the captured steps do not fit in --steps %u", control->steps);
}

static enum host_watch_mode host_watch_parse(struct argp_state *state, const char *word)
{
    if (!strcmp(word, "all"))
        return HOST_WATCH_ALL;
    if (!strcmp(word, "off"))
        return HOST_WATCH_OFF;
    if (strcmp(word, "pending") != 0)
        argp_error(state, "--watch-host takes `pending`, `all` or `off`");
    return HOST_WATCH_PENDING;
}

/* An optional value must follow an =, or it is taken for the program. */
static void program_check(struct argp_state *state, char *const *words)
{
    int64_t steps;

    if (!strcmp(words[-1], "--capture") &&
        (!strcasecmp(*words, "all") || integer_parse(*words, 1, INT32_MAX, &steps)))
        argp_error(state, "write --capture=%s", *words);
}

static error_t arguments_check(struct argp_state *state, struct record_args *arguments)
{
    struct record_options *record = &arguments->record;
    struct error err = {0};

    if (arguments->recover && (record->argv || record->control.mode != WINDOW_WHOLE))
        argp_error(state, "--from-spool takes no program and no window");
    if (!arguments->recover && !record->argv)
        argp_error(state, "name a program to record");
    if (arguments->capture_placed && !record->capture)
        argp_error(state, "--capture-after needs --capture");
    if (arguments->capture.host_watch && !record->capture)
        argp_error(state, "--watch-host needs --capture");
    record->control.times_pace = !record->keep_overhead;
    if (record->capture)
        capture_place(state, arguments);
    if (arguments->step &&
        (window_counts_steps(&record->control) ||
         arguments->capture.steps != CAPTURE_WHOLE_WINDOW) &&
        record_set_marker(record, arguments->step, &err))
        return cli_refuse(state, &err);
    if (record->control.marker >= MARKER_AT && record->control.stacks == STACKS_NONE)
        argp_error(state, "--step %s needs the stacks that --no-stacks leaves out",
                   arguments->step);
    return 0;
}

static error_t option_parse(int key, char *arg, struct argp_state *state)
{
    struct record_args *arguments = state->input;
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
        record->capture = &arguments->capture;
        arguments->capture.steps = !arg ? CAPTURE_DEFAULT_STEPS
                                   : !strcasecmp(arg, "all")
                                       ? CAPTURE_WHOLE_WINDOW
                                       : cli_integer(state, "--capture", arg, 1, INT32_MAX);
        return 0;
    case KEY_WATCH_HOST:
        arguments->capture.host_watch = host_watch_parse(state, arg);
        return 0;
    case KEY_CAPTURE_AFTER:
        arguments->capture_placed = true;
        arguments->capture.warm_up_steps = cli_integer(state, "--capture-after", arg, 0, INT32_MAX);
        return 0;
    case KEY_STACKS:
    case KEY_NO_STACKS:
        record->control.stacks = key == KEY_STACKS ? STACKS_NATIVE : STACKS_NONE;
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
        if (strcasecmp(arg, "steady") != 0 && strcasecmp(arg, "profiler") != 0)
            argp_error(state, "--window takes `steady` or `profiler`");
        mode_set(state, !strcasecmp(arg, "steady") ? WINDOW_STEADY : WINDOW_PROFILER);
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
static void path_choose(struct record_args *arguments, uint32_t window)
{
    const char *output = arguments->output, *name = basename(output), *dot = strrchr(name, '.');
    const char *extension = dot && dot != name ? dot : name + strlen(name);

    if (arguments->recover ? !*arguments->path : window == 1)
        snprintf(arguments->path, sizeof arguments->path, "%s", output);
    else
        snprintf(arguments->path, sizeof arguments->path, "%.*s-%u%s", (int)(extension - output),
                 output, window, extension);
}

static const char *trace_store(void *context, struct trace *trace, uint32_t window,
                               struct error *err)
{
    struct record_args *arguments = context;

    path_choose(arguments, window);
    if (trace_publish(trace, arguments->path, arguments->step, arguments->record.argv, err))
        return NULL;
    return arguments->path;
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
    struct record_args arguments = {.delays = &delays,
                                    .output = "weir.sqlite",
                                    .record = {.store = trace_store, .context = &arguments}};
    int wait_status;

    if (cli_parse(&argp, argc, argv, ARGP_IN_ORDER, &arguments, err) ||
        trace_output_check(arguments.output, arguments.record.argv, err))
        return -1;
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
