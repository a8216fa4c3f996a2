/* weir sweep */
#include "base/text.h"
#include "cli/common/whatif_args.h"
#include "report/html/plot.h"
#include "trace/anonymize.h"

enum {
    OPTION_REPLAY = 0x100,
    OPTION_CSV,
};

struct sweep_args {
    struct whatif_args whatif;
    bool replay, csv;
};

static const struct argp_option options[] = {
    {"replay", OPTION_REPLAY, NULL, 0, "Measure on this machine's GPU, in place of simulating", 0},
    {"csv", OPTION_CSV, NULL, 0, "Print the table as CSV", 0},
    {"output", 'o', "FILE.html", 0, "Also plot throughput, with its bounds, on a page", 0},
    {0},
};

static const struct argp_child children[] = {
    {.argp = &whatif_argp},
    {.argp = &whatif_changes_argp},
    {.argp = &whatif_replay_argp},
    {.argp = &whatif_verify_argp},
    {0},
};

static void arguments_check(const struct sweep_args *arguments, struct argp_state *state)
{
    const struct whatif_args *whatif = &arguments->whatif;

    if (!whatif->setting.changes.count)
        argp_error(state, "give a change to sweep, such as --streams 1,2,4");
    if (arguments->csv && whatif->json)
        argp_error(state, "choose one of --csv and --json");
    if (whatif->replay_option && !arguments->replay)
        argp_error(state, "%s needs --replay", whatif->replay_option);
    if (whatif->output && !text_ends(whatif->output, ".html") && !text_ends(whatif->output, ".htm"))
        argp_error(state, "-o writes a page, so its name ends in .html; `weir simulate -o` writes "
                          "one setting's trace");
}

static error_t option_parse(int key, char *arg, struct argp_state *state)
{
    struct sweep_args *arguments = state->input;

    switch (key) {
    case ARGP_KEY_INIT:
        whatif_share(state, children, &arguments->whatif);
        return 0;
    case OPTION_REPLAY:
        arguments->replay = true;
        return 0;
    case OPTION_CSV:
        arguments->csv = true;
        return 0;
    case 'o':
        arguments->whatif.output = arg;
        return 0;
    case ARGP_KEY_END:
        arguments_check(arguments, state);
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp argp = {
    .options = options,
    .parser = option_parse,
    .args_doc = "TRACE CHANGE...",
    .doc = "Compares the baseline with every combination of the changes' values, which may be "
           "lists. Names a best setting only if it beats the others beyond their bounds."
           "\vExample:\n  weir sweep train.sqlite --streams 1,2,4 --delay range:backward=0,1ms",
    .children = children,
};

static int plot_save(const struct whatif_args *whatif, struct outfile *out, struct error *err)
{
    const struct input *input = &whatif->input;
    char *title = text_anonymize(input->path, input->trace, input->path);
    struct warnings warnings = {0};

    warnings_merge(&warnings, &input->warnings, "");
    warnings_anonymize(&warnings, input->trace, input->path);
    plot_write(outfile_stream(out), title, &whatif->answer, whatif->settings.items, &warnings);
    warnings_free(&warnings);
    free(title);
    return outfile_commit(out, err);
}

static int sweep_run(struct sweep_args *arguments, struct error *err)
{
    struct whatif_args *whatif = &arguments->whatif;
    whatif_engine *engine = arguments->replay ? whatif_replay : whatif_simulate;
    prediction_printer *printer = arguments->csv ? sweep_print_csv : sweep_print;
    struct outfile *out = NULL;
    int rc = -1;

    if (setting_expand(&whatif->setting, &whatif->settings, err))
        return -1;
    if (whatif->output) {
        out = input_output_open(&whatif->input, whatif->output, OUTPUT_PAGE, err);
        if (!out)
            return -1;
    }
    if (!engine(whatif, false, err) && !(out && plot_save(whatif, out, err)))
        rc = whatif_print(whatif, printer, sweep_print_json, err);
    outfile_close(out);
    return rc;
}

int cmd_sweep(int argc, char **argv, struct error *err)
{
    struct sweep_args arguments = {.whatif = WHATIF_ARGS_BLANK};
    int rc = cli_parse(&argp, argc, argv, 0, &arguments, err);

    if (!rc)
        rc = sweep_run(&arguments, err);
    whatif_close(&arguments.whatif);
    return rc;
}
