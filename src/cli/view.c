/* weir view: writes one or two traces as a timeline. */
#include <string.h>

#include "base/text.h"
#include "cli/common/recording.h"
#include "report/html/timeline.h"
#include "trace/anonymize.h"

enum {
    MOST_TRACES = 2,
    OPTION_STEP = 256,
    OPTION_INCLUDE_PRIVATE,
};

struct options {
    const char *paths[MOST_TRACES + 1]; /* ends in NULL */
    const char *output, *step;
    bool include_private;
    struct recording recording;
    char page[PATH_MAX + sizeof ".html"];
};

static error_t option_parse(int key, char *arg, struct argp_state *state)
{
    struct options *options = state->input;

    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &options->recording;
        return 0;
    case 'o':
        options->output = arg;
        return 0;
    case OPTION_STEP:
        options->step = arg;
        return 0;
    case OPTION_INCLUDE_PRIVATE:
        options->include_private = true;
        return 0;
    case ARGP_KEY_ARG:
        if (state->arg_num >= MOST_TRACES)
            return ARGP_ERR_UNKNOWN;
        options->paths[state->arg_num] = arg;
        return 0;
    case ARGP_KEY_END:
        if (!options->paths[0] || (!options->output && !options->recording.program))
            argp_error(state, "name a trace, and the page to write with -o");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp parser = {
    .options =
        (const struct argp_option[]){
            {"output", 'o', "FILE", .doc = "Write the page to FILE"},
            {"step", OPTION_STEP, "SEL", .doc = CLI_STEP_HELP},
            {"include-private", OPTION_INCLUDE_PRIVATE, .doc = CLI_INCLUDE_PRIVATE_HELP},
            {0},
        },
    .parser = option_parse,
    .children = (const struct argp_child[]){{.argp = &recording_argp}, {0}},
    .args_doc = "TRACE [CHANGED] -o FILE" RECORDING_ARGS_DOC,
    .doc = "Write a timeline as one HTML page that works offline. A second trace goes below the "
           "first, on the same time axis.\v"
           "Examples:\n"
           "  weir view -- python train.py\n"
           "  weir view train.sqlite -o train.html",
};

/* What a timeline_trace borrows. */
struct held {
    struct trace *trace;
    struct explanation *explanation;
    char *title;
};

/* A trace that cannot be explained is still worth a look, perhaps to see why. */
static int shown_read(struct timeline_trace *shown, struct held *held, const char *step,
                      struct error *err)
{
    struct error unexplained = {0};

    shown->trace = held->trace = cli_read_trace(shown->title, step, &shown->warnings, err);
    if (!held->trace)
        return -1;
    if (!held->trace->ops.count)
        return 0;
    shown->explanation = held->explanation =
        cli_explain(held->trace, &shown->warnings, &unexplained);
    if (!held->explanation)
        warnings_add(&shown->warnings, "no critical path or reasons for waiting: %s",
                     unexplained.text);
    summary_of_trace(&shown->summary, held->trace, NULL);
    return 0;
}

static bool holds_overhead(const struct trace *trace)
{
    const char *overhead = trace_meta(trace, META_OVERHEAD);

    return !overhead || strcmp(overhead, "none") != 0;
}

static void similarity_check(struct timeline_trace *pair)
{
    for (size_t i = 0; i < MOST_TRACES; i++)
        if (holds_overhead(pair[i].trace) && !holds_overhead(pair[!i].trace))
            warnings_add(&pair[i].warnings,
                         "%s holds its profiler's cost and %s does not: to compare like with like, "
                         "view what `weir simulate -o` or `weir replay -o` writes with no change",
                         pair[i].title, pair[!i].title);
}

static void shown_anonymize(struct timeline_trace *shown, struct held *held,
                            const char *const *paths, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        for (size_t other = 0; other < count; other++)
            warnings_anonymize(&shown[i].warnings, held[other].trace, paths[other]);
        held[i].title = text_anonymize(paths[i], held[i].trace, paths[i]);
    }
    if (count == MOST_TRACES && !strcmp(held[0].title, held[1].title)) {
        free(held[1].title);
        held[1].title = text_format("%s (second)", held[0].title);
    }
    for (size_t i = 0; i < count; i++) {
        shown[i].title = held[i].title;
        trace_anonymize(held[i].trace);
    }
}

/* For a program, -o names either file, and a page without a name lies beside the trace. */
static int outputs_name(struct options *options, struct error *err)
{
    struct recording *recording = &options->recording;

    if (recording->program && options->output && text_ends(options->output, ".sqlite")) {
        recording->output = options->output;
        options->output = NULL;
    }
    if (recording_settle(recording, err))
        return -1;
    if (!options->output) {
        snprintf(options->page, sizeof options->page, "%.*s.html",
                 (int)(strlen(recording->path) - strlen(".sqlite")), recording->path);
        options->output = options->page;
    }
    return 0;
}

static int program_view(struct options *options, struct error *err)
{
    const struct recording_request request = {.need = RECORDING_TIMELINE, .step = options->step};

    if (output_check(options->output, OUTPUT_PAGE, (const char *const *)options->recording.program,
                     err))
        return -1;
    return recording_run(&options->recording, &request, err);
}

int cmd_view(int argc, char **argv, struct error *err)
{
    struct options options = {0};
    struct timeline_trace shown[MOST_TRACES] = {0};
    struct held held[MOST_TRACES] = {0};
    size_t count = 0;

    if (recording_parse(&options.recording, &parser, argc, argv, &options, err) ||
        outputs_name(&options, err))
        return -1;
    if (recording_is_due(&options.recording))
        return program_view(&options, err);

    struct outfile *out = output_open(options.output, OUTPUT_PAGE, options.paths, err);
    int rc = out ? 0 : -1;

    for (; !rc && options.paths[count]; count++) {
        shown[count].title = options.paths[count];
        rc = shown_read(&shown[count], &held[count], options.step, err);
    }
    if (!rc && count == MOST_TRACES)
        similarity_check(shown);
    for (size_t i = 0; i < count; i++)
        warnings_print(&shown[i].warnings);
    if (!rc && !options.include_private)
        shown_anonymize(shown, held, options.paths, count);
    if (!rc) {
        timeline_write(outfile_stream(out), shown, count);
        rc = outfile_commit(out, err);
    }
    if (!rc && options.recording.program)
        diagnostic_print("wrote %s", options.output);
    for (size_t i = 0; i < count; i++) {
        warnings_free(&shown[i].warnings);
        free(held[i].title);
        explanation_free(held[i].explanation);
        trace_free(held[i].trace);
    }
    outfile_close(out);
    return rc;
}
