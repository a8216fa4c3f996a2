/* weir import: other tools' profiles as a trace. */
#include <inttypes.h>
#include <string.h>

#include "base/json.h"
#include "base/progress.h"
#include "base/text.h"
#include "cli/common/cli.h"
#include "model/graph/steps/steps.h"
#include "report/format/table.h"
#include "trace/import/anomalies.h"
#include "trace/import/import.h"
#include "trace/import/ranks/collectives.h"
#include "trace/store/store.h"

enum {
    OPTION_STEP = 256,
    OPTION_GUESS_CLOCKS,
    OPTION_JSON
};

struct import_arguments {
    const char *const *inputs; /* ends in NULL */
    const char *output, *step;
    bool guesses_clocks, json;
};

static error_t option_parse(int key, char *arg, struct argp_state *state)
{
    struct import_arguments *options = state->input;

    switch (key) {
    case 'o':
        options->output = arg;
        return 0;
    case OPTION_STEP:
        options->step = arg;
        return 0;
    case OPTION_GUESS_CLOCKS:
        options->guesses_clocks = true;
        return 0;
    case OPTION_JSON:
        options->json = true;
        return 0;
    case ARGP_KEY_ARGS:
        options->inputs = (const char *const *)state->argv + state->next;
        return 0;
    case ARGP_KEY_END:
        if (!options->inputs)
            argp_error(state, "name a profile, a folder of them, or - for standard input");
        else if (!options->output)
            argp_error(state, "name the trace to write with -o");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp parser = {
    .options =
        (const struct argp_option[]){
            {"output", 'o', "TRACE", 0, "The trace to write", 0},
            {"step", OPTION_STEP, "SEL", .doc = CLI_STEP_HELP},
            {"guess-clocks", OPTION_GUESS_CLOCKS, NULL, 0,
             "Align hosts' clocks by collectives even if the profiles do not name their groups", 0},
            {"json", OPTION_JSON, NULL, 0, "Print the summary as JSON", 0},
            {0},
        },
    .parser = option_parse,
    .args_doc = "FILE... -o TRACE",
    .doc = "Turn profiles into a trace. A FILE is the JSON of PyTorch's or JAX's profiler, an "
           "SQLite export "
           "of Nsight Systems or a weir trace, plain or gzipped; a folder of them; or - for "
           "standard input. Several become one trace on one clock.\v"
           "Example:\n  weir import profiles/ -o job.weir",
};

struct import_count {
    const char *key;
    uint32_t value;
};

static void summary_print(const struct trace *trace, const struct import_arguments *options,
                          const struct warnings *warnings)
{
    const struct import_count counts[] = {
        {"processes", trace->processes.count},
        {"devices", trace->devices.count},
        {"streams", trace->streams.count},
        {"steps", trace->steps.count},
        {"ops", trace->ops.count},
        {"calls", trace->calls.count},
        {"ranges", trace->annotations.count},
        {"edges", trace->edges.count},
    };
    struct table table = {.columns = "rl", .indent = "  "};
    struct json json = {.out = stdout};

    if (!options->json) {
        text_print(stdout, options->output);
        puts(":");
        for (size_t i = 0; i < LENGTH(counts); i++) {
            table_cell(&table, "%" PRIu32, counts[i].value);
            table_cell(&table, "%s", counts[i].key);
        }
        array_each (anomaly, &trace->anomalies) {
            if (!verbose_output && anomaly_is_routine(trace_name(trace, anomaly->kind)))
                continue;
            table_cell(&table, "%" PRId64, anomaly->count);
            table_cell(&table, "%s", trace_name(trace, anomaly->detail));
        }
        table_print(&table, stdout);
        return;
    }
    json_open_object(&json, NULL);
    json_string(&json, "output", options->output);
    json_string(&json, "producer", trace_meta(trace, META_PRODUCER));
    for (size_t i = 0; i < LENGTH(counts); i++)
        json_integer(&json, counts[i].key, counts[i].value);
    json_open_array(&json, "anomalies");
    array_each (anomaly, &trace->anomalies) {
        json_open_object(&json, NULL);
        json_string(&json, "kind", trace_name(trace, anomaly->kind));
        json_integer(&json, "count", anomaly->count);
        json_string(&json, "detail", trace_name(trace, anomaly->detail));
        json_close_object(&json);
    }
    json_close_array(&json);
    json_warnings(&json, warnings);
    json_close_object(&json);
}

/* Set where the import's input was itself a recording or a weir trace. */
#define META_DERIVED "derived"

static bool involves_traces(const struct trace *trace, const struct import_arguments *options)
{
    return !strcmp(trace_meta(trace, META_PRODUCER) ?: "", "record") ||
           trace_is_stored(*options->inputs);
}

/* `-o job/rank*.sqlite` names one rank's trace as the output of the others. So of the traces that
 * could be inputs here, only those that an earlier import made of their like are replaced. */
static int original_refuse(const struct import_arguments *options, struct error *err)
{
    if (!trace_is_stored(options->output))
        return 0;

    struct trace *old = trace_load(options->output, &(struct error){0});
    bool original = !old || (!trace_meta(old, META_DERIVED) && involves_traces(old, options));

    trace_free(old);
    if (!original)
        return 0;
    return error_set(err, STATUS_INPUT,
                     "%s is a trace of its own, and no earlier result of this import, so weir will "
                     "not replace it: give -o another name, or remove the file first",
                     options->output);
}

static int trace_complete(struct trace *trace, struct outfile *out,
                          const struct import_arguments *options, struct progress *progress,
                          struct warnings *warnings, struct error *err)
{
    progress->what = options->output;
    progress_stage(progress, "writing");
    if (involves_traces(trace, options))
        trace_set_meta(trace, META_DERIVED, "yes");
    collectives_warn(trace, warnings);

    int rc = steps_find(trace, options->step, warnings, err) ? -1 : trace_save(trace, out, err);

    progress_clear(progress);
    if (trace_meta(trace, META_CUT))
        warnings_add(warnings, "the input was cut short: %s", trace_meta(trace, META_CUT));
    return rc;
}

int cmd_import(int argc, char **argv, struct error *err)
{
    struct import_arguments options = {0};
    struct warnings warnings = {0};

    if (cli_parse(&parser, argc, argv, 0, &options, err))
        return -1;

    struct progress progress = progress_new();
    struct outfile *out = output_open(options.output, OUTPUT_TRACE, options.inputs, err);
    bool writable = out && !original_refuse(&options, err);
    __auto_type import = options.guesses_clocks ? trace_import_guessing_clocks : trace_import;
    struct trace *trace = writable ? import(options.inputs, &warnings, err) : NULL;
    int rc = trace ? trace_complete(trace, out, &options, &progress, &warnings, err) : -1;

    if (!rc) {
        warnings_print(&warnings);
        summary_print(trace, &options, &warnings);
    }
    trace_free(trace);
    outfile_close(out);
    warnings_free(&warnings);
    return rc;
}
