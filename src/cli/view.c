/* weir view: writes one or two traces as a timeline. */
#include <string.h>

#include "cli/cli.h"
#include "report/timeline/timeline.h"

enum {
    MOST_TRACES = 2,
    OPTION_STEP = 256,
};

struct options {
    const char *paths[MOST_TRACES + 1]; /* ends in NULL */
    const char *output, *step;
};

static error_t option_parse(int key, char *arg, struct argp_state *state)
{
    struct options *options = state->input;

    switch (key) {
    case 'o':
        options->output = arg;
        return 0;
    case OPTION_STEP:
        options->step = arg;
        return 0;
    case ARGP_KEY_ARG:
        if (state->arg_num >= MOST_TRACES)
            return ARGP_ERR_UNKNOWN;
        options->paths[state->arg_num] = arg;
        return 0;
    case ARGP_KEY_END:
        if (!options->paths[0] || !options->output)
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
            {0},
        },
    .parser = option_parse,
    .args_doc = "TRACE [CHANGED] -o FILE",
    .doc = "Write a timeline as one HTML page that works offline. A second trace goes below the "
           "first, on the same time axis.\v"
           "Example:\n"
           "  weir view train.sqlite -o train.html",
};

/* What a timeline_trace borrows. */
struct held {
    struct trace *trace;
    struct explanation *explanation;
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
    return summary_of_trace(&shown->summary, held->trace, NULL, err);
}

static bool holds_overhead(const struct trace *trace)
{
    const char *overhead = trace_meta(trace, META_OVERHEAD);

    return !overhead || strcmp(overhead, "none") != 0;
}

static void likeness_check(struct timeline_trace *pair)
{
    for (size_t i = 0; i < MOST_TRACES; i++)
        if (holds_overhead(pair[i].trace) && !holds_overhead(pair[!i].trace))
            warnings_add(&pair[i].warnings,
                         "%s holds its profiler's cost and %s does not: to compare like with like, "
                         "view what `weir simulate -o` or `weir replay -o` writes with no change",
                         pair[i].title, pair[!i].title);
}

int cmd_view(int argc, char **argv, struct error *err)
{
    struct options options = {0};
    struct timeline_trace shown[MOST_TRACES] = {0};
    struct held held[MOST_TRACES] = {0};
    size_t count = 0;

    if (cli_parse(&parser, argc, argv, 0, &options, err))
        return -1;

    struct outfile *out = cli_output_open(options.output, options.paths, err);
    int rc = out ? 0 : -1;

    for (; !rc && options.paths[count]; count++) {
        shown[count].title = options.paths[count];
        rc = shown_read(&shown[count], &held[count], options.step, err);
    }
    if (!rc && count == MOST_TRACES)
        likeness_check(shown);
    if (!rc && (timeline_write(outfile_stream(out), shown, count, err) || outfile_commit(out, err)))
        rc = -1;
    for (size_t i = 0; i < count; i++) {
        warnings_print(&shown[i].warnings);
        warnings_free(&shown[i].warnings);
        explanation_free(held[i].explanation);
        trace_free(held[i].trace);
    }
    outfile_close(out);
    return rc;
}
