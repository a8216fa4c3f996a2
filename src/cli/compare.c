/* weir compare: what changed between two traces, and whether that is a regression. */
#include "model/analysis/compare/compare.h"
#include <string.h>

#include "base/number.h"
#include "cli/common/input.h"
#include "cli/common/text_output.h"
#include "model/sim/excerpt.h"
#include "report/breakdown.h"

#define DEFAULT_THRESHOLD 0.05

enum {
    OPTION_THRESHOLD = 256,
    OPTION_IGNORE_IDLE,
    OPTION_LOOP_ONLY,
    OPTION_TOP,
    OPTION_JSON,
};

struct compare_arguments {
    struct input common; /* the options that both traces share */
    const char *paths[2];
    struct comparison_options options;
    uint32_t rows;
    bool json;
};

static error_t option_parse(int key, char *arg, struct argp_state *state)
{
    struct compare_arguments *arguments = state->input;
    struct error err = {0};

    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &arguments->common;
        return 0;
    case OPTION_THRESHOLD:
        if (ratio_parse(arg, 0, 1, &arguments->options.threshold))
            return 0;
        error_set(&err, STATUS_INPUT,
                  "--threshold takes a share from 0 to 1, such as 0.05 or 5%%, not '%s'", arg);
        return cli_refuse(state, &err);
    case OPTION_IGNORE_IDLE:
        arguments->options.ignore_idle = true;
        return 0;
    case OPTION_LOOP_ONLY:
        arguments->options.loop_only = true;
        return 0;
    case OPTION_TOP:
        arguments->rows = cli_integer(state, "--top", arg, 1, INT32_MAX);
        return 0;
    case OPTION_JSON:
        arguments->json = true;
        return 0;
    case ARGP_KEY_ARG:
        if (state->arg_num < LENGTH(arguments->paths))
            arguments->paths[state->arg_num] = arg;
        return 0;
    case ARGP_KEY_END:
        if (state->arg_num == LENGTH(arguments->paths))
            return 0;
        error_set(&err, STATUS_INPUT, "name two traces: the old one, then the new");
        return cli_refuse(state, &err);
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp argp = {
    .options =
        (const struct argp_option[]){
            {"threshold", OPTION_THRESHOLD, "SHARE", 0,
             "The share of A's throughput that B may lose (default: 0.05)", 0},
            {"ignore-idle", OPTION_IGNORE_IDLE, NULL, 0,
             "Leave out irregular pauses, as a server's waits for requests", 0},
            {"loop-only", OPTION_LOOP_ONLY, NULL, 0,
             "Pass B even if its warm-up, or the work after its last step, has grown", 0},
            {"top", OPTION_TOP, "N", 0, "Show N rows of each list (default: 5)", 0},
            {"json", OPTION_JSON, NULL, 0, "Print everything as JSON", 0},
            {0},
        },
    .parser = option_parse,
    .children = (const struct argp_child[]){{&input_options_argp, 0, NULL, 0}, {0}},
    .args_doc = "A B",
    .doc = "Compare all the time of two traces' loops. The exit status is 0 if B has not lost more "
           "than the threshold of A's throughput, 1 if it has, and 4 if the traces cannot tell."
           "\vExample:\n  weir compare main.sqlite branch.sqlite --threshold 0.03",
};

struct side_question {
    struct input *input;
    struct report_data *data;
};

static int side_ask(void *context, struct error *err)
{
    const struct side_question *side = context;
    const struct scope_options steady = {0};

    report_data_free(side->data);
    return report_data_build(side->data, side->input->model, &steady, &side->input->warnings, err);
}

/* Where workers are compared, each side's time is accounted for call by call. */
static int sides_load(struct input inputs[2], struct report_data data[2], struct error *err)
{
    if (input_read(&inputs[0], err) || input_read(&inputs[1], err))
        return -1;
    for (int side = 0; side < 2; side++) {
        inputs[side].all_steps |= !trace_has_one_worker(inputs[!side].trace);
        if (input_ask(&inputs[side], side_ask, &(struct side_question){&inputs[side], &data[side]},
                      err))
            return -1;
    }
    return 0;
}

static bool has_warning(const struct input *input, const char *text)
{
    array_each (known, &input->warnings.texts)
        if (!strcmp(*known, text))
            return true;
    return false;
}

/* Moves the warnings of both INPUTS to WARNINGS, under the letters of those that have them. */
static void warnings_gather(struct warnings *warnings, struct input inputs[2])
{
    static const char *const letters[] = {"A", "B"};

    for (int side = 0; side < 2; side++) {
        array_each (text, &inputs[side].warnings.texts)
            warnings_add(warnings, "%s: %s",
                         has_warning(&inputs[!side], *text) ? "A and B" : letters[side], *text);
        array_each (text, &inputs[side].warnings.notes)
            warnings_note(warnings, "%s: %s", letters[side], *text);
    }
    warnings_free(&inputs[0].warnings);
    warnings_free(&inputs[1].warnings);
}

static int comparison_run(const struct compare_arguments *arguments,
                          const struct report_data data[2], struct warnings *warnings,
                          struct error *err)
{
    struct comparison comparison = {0};
    int rc = comparison_make(&comparison, &data[0], &data[1], &arguments->options, warnings, err);
    FILE *text = text_output(arguments->json);

    if (!rc && arguments->json)
        comparison_print_json(stdout, &comparison, arguments->paths, warnings);
    if (!rc && text)
        comparison_print(text, &comparison, arguments->paths, arguments->rows);
    if (!rc && comparison.judgement == JUDGEMENT_REGRESSION)
        rc = STATUS_FINDING;
    else if (!rc && comparison.judgement == JUDGEMENT_UNKNOWN)
        rc = STATUS_UNDECIDED;
    comparison_free(&comparison);
    return rc;
}

int cmd_compare(int argc, char **argv, struct error *err)
{
    struct compare_arguments arguments = {.options.threshold = DEFAULT_THRESHOLD,
                                          .rows = BREAKDOWN_ROWS};

    if (cli_parse(&argp, argc, argv, 0, &arguments, err))
        return -1;

    struct input inputs[2] = {arguments.common, arguments.common};
    struct report_data data[2] = {0};
    struct warnings warnings = {0};

    inputs[0].path = arguments.paths[0];
    inputs[1].path = arguments.paths[1];

    int rc = sides_load(inputs, data, err);

    warnings_gather(&warnings, inputs);
    if (!rc)
        rc = comparison_run(&arguments, data, &warnings, err);
    for (int side = 0; side < 2; side++) {
        report_data_free(&data[side]);
        input_close(&inputs[side]);
    }
    warnings_print(&warnings);
    warnings_free(&warnings);
    return rc;
}
