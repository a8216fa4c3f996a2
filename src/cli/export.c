/* weir export: writes a trace for other tools, or for other people. */
#include "trace/export/export.h"
#include "base/text.h"
#include "cli/common/cli.h"
#include "report/folded.h"
#include "trace/anonymize.h"
#include "trace/capture/capture.h"
#include "trace/store/store.h"

enum {
    OPTION_RANK = 256,
    OPTION_TIMELINE_ONLY,
    OPTION_INCLUDE_PRIVATE,
    OPTION_FOLDED,
};

struct export_arguments {
    const char *paths[2]; /* the trace, and NULL */
    const char *output;
    int32_t rank;
    bool timeline_only, include_private, folded;
};

static void options_check(const struct export_arguments *options, struct argp_state *state)
{
    const char *output = options->output;

    if (!options->paths[0] || !output)
        argp_error(state, "name a trace, and the file to write with -o");
    else if (options->folded && (options->timeline_only || options->rank != EXPORT_ALL_RANKS))
        argp_error(state, "--folded takes neither --timeline-only nor --rank");
    else if (!options->timeline_only && text_ends(output, ".sqlite"))
        argp_error(state, "this writes JSON: add --timeline-only for a copy of the trace");
    else if (options->timeline_only && (text_ends(output, ".json") || text_ends(output, ".gz")))
        argp_error(state, "--timeline-only writes SQLite: leave it out for a Chrome trace, which "
                          "never holds a capture");
    else if (options->timeline_only && options->rank != EXPORT_ALL_RANKS)
        argp_error(state, "--timeline-only copies all ranks: leave out --rank");
}

static error_t option_parse(int key, char *arg, struct argp_state *state)
{
    struct export_arguments *options = state->input;

    if (key == 'o')
        options->output = arg;
    else if (key == OPTION_RANK)
        options->rank = (int32_t)cli_integer(state, "--rank", arg, 0, INT32_MAX);
    else if (key == OPTION_TIMELINE_ONLY)
        options->timeline_only = true;
    else if (key == OPTION_FOLDED)
        options->folded = true;
    else if (key == OPTION_INCLUDE_PRIVATE)
        options->include_private = true;
    else if (key == ARGP_KEY_ARG && !state->arg_num)
        options->paths[0] = arg;
    else if (key == ARGP_KEY_END)
        options_check(options, state);
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

static const struct argp parser = {
    .options =
        (const struct argp_option[]){
            {"output", 'o', "FILE", .doc = "Write to FILE, with gzip if it ends in .gz"},
            {"rank", OPTION_RANK, "N", .doc = "Write rank N alone, as PyTorch's profiler would"},
            {"folded", OPTION_FOLDED, .doc = "Write folded stacks, for a flame graph"},
            {"timeline-only", OPTION_TIMELINE_ONLY,
             .doc = "Write a copy of the trace to share, without its capture's data and code"},
            {"include-private", OPTION_INCLUDE_PRIVATE,
             .doc = CLI_INCLUDE_PRIVATE_HELP " from that copy"},
            {0},
        },
    .parser = option_parse,
    .args_doc = "TRACE -o FILE",
    .doc = "Write a Chrome trace, for Perfetto and HolisticTraceAnalysis. `weir import` reads it "
           "back.\v"
           "Example:\n"
           "  weir export train.sqlite -o train.json.gz\n"
           "  weir export captured.sqlite --timeline-only -o shared.sqlite",
};

static int ranks_check(const struct trace *trace, const struct export_arguments *options,
                       struct warnings *warnings, struct error *err)
{
    bool found = false;

    array_each (process, &trace->processes) {
        found = found || process->rank == options->rank;
        if (options->rank == EXPORT_ALL_RANKS && process->rank != trace->processes.items[0].rank)
            warnings_add(warnings, "the file holds several ranks, and HolisticTraceAnalysis takes "
                                   "a file for one: for that, export each with --rank");
    }
    if (found || options->rank == EXPORT_ALL_RANKS)
        return 0;
    return error_set(err, STATUS_INPUT, "%s has no rank %d: `weir sql TRACE process` lists them",
                     options->paths[0], options->rank);
}

static int timeline_save(struct trace *trace, bool include_private, struct outfile *out,
                         struct error *err)
{
    capture_free(trace->capture);
    trace->capture = NULL;
    if (!include_private)
        trace_anonymize(trace);
    return trace_save(trace, out, err);
}

static int folded_save(const struct trace *trace, struct outfile *out, struct error *err)
{
    if (!trace->frames.count)
        return error_set(
            err, STATUS_INPUT,
            "the trace has no stacks: record a Python program, or another with --stacks");
    folded_print(outfile_stream(out), trace);
    return outfile_commit(out, err);
}

int cmd_export(int argc, char **argv, struct error *err)
{
    struct export_arguments options = {.rank = EXPORT_ALL_RANKS};
    struct warnings warnings = {0};

    if (cli_parse(&parser, argc, argv, 0, &options, err))
        return -1;

    enum output_format format = options.folded          ? OUTPUT_FOLDED
                                : options.timeline_only ? OUTPUT_TRACE
                                                        : OUTPUT_CHROME_TRACE;
    struct outfile *out = output_open(options.output, format, options.paths, err);
    struct trace *trace = out ? cli_read_trace(options.paths[0], NULL, &warnings, err) : NULL;
    int rc = -1;

    if (trace && options.folded)
        rc = folded_save(trace, out, err);
    else if (trace && options.timeline_only)
        rc = timeline_save(trace, options.include_private, out, err);
    else if (trace && !ranks_check(trace, &options, &warnings, err))
        rc = trace_export(trace, options.rank, out, err);
    warnings_print(&warnings);
    warnings_free(&warnings);
    trace_free(trace);
    outfile_close(out);
    return rc;
}
