/* weir report: what limits a trace's steps, on one screen. */
#include <ctype.h>
#include <string.h>

#include "base/number.h"
#include "base/text.h"
#include "cli/common/input.h"
#include "cli/common/recording.h"
#include "cli/common/text_output.h"
#include "report/breakdown.h"

enum {
    OPTION_RANGE = 256,
    OPTION_ONLY_STEP,
    OPTION_RANK,
    OPTION_WHOLE,
    OPTION_TOP,
    OPTION_JSON,
};

struct report_args {
    struct input input;
    struct recording recording;
    struct scope_options scope;
    uint32_t rows;
    bool json;
    struct report_data data;
};

static error_t steps_parse(struct scope_options *scope, const char *arg, struct argp_state *state)
{
    size_t length = strcspn(arg, "-");
    struct error err = {0};
    int64_t first, last;
    char head[32];

    snprintf(head, sizeof head, "%.*s", (int)MIN(length, sizeof head), arg);
    if (!integer_parse(head, 0, INT32_MAX, &first) ||
        !integer_parse(arg[length] ? arg + length + 1 : head, first, INT32_MAX, &last)) {
        error_set(&err, STATUS_INPUT, "'%s' is neither a step's number nor a span such as 2-5",
                  arg);
        return cli_refuse(state, &err);
    }
    scope->by_step = true;
    scope->first_step = first;
    scope->last_step = last;
    return 0;
}

static error_t arguments_settle(struct report_args *arguments, struct argp_state *state)
{
    const char *step = arguments->input.step;
    struct error err = {0};

    /* No selector starts with a digit, so `--step 3` can only mean that step. */
    if (step && isdigit((unsigned char)*step)) {
        arguments->input.step = NULL;
        if (steps_parse(&arguments->scope, step, state))
            return EINVAL;
    }
    if (!arguments->scope.whole || !arguments->scope.by_step)
        return 0;
    error_set(&err, STATUS_INPUT, "--whole and --only-step exclude each other");
    return cli_refuse(state, &err);
}

static error_t option_parse(int key, char *arg, struct argp_state *state)
{
    struct report_args *arguments = state->input;

    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &arguments->input;
        state->child_inputs[1] = &arguments->recording;
        return 0;
    case OPTION_RANGE:
        arguments->scope.range = text_starts(arg, "range:") ? arg + strlen("range:") : arg;
        return 0;
    case OPTION_ONLY_STEP:
        return steps_parse(&arguments->scope, arg, state);
    case OPTION_RANK:
        arguments->scope.by_rank = true;
        arguments->scope.rank = cli_integer(state, "--rank", arg, 0, INT32_MAX);
        return 0;
    case OPTION_WHOLE:
        arguments->scope.whole = true;
        return 0;
    case OPTION_TOP:
        arguments->rows = cli_integer(state, "--top", arg, 1, INT32_MAX);
        return 0;
    case OPTION_JSON:
        arguments->json = true;
        return 0;
    case ARGP_KEY_END:
        return arguments_settle(arguments, state);
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp argp = {
    .options =
        (const struct argp_option[]){
            {"range", OPTION_RANGE, "GLOB", 0, "Only the work launched inside these ranges", 0},
            {"only-step", OPTION_ONLY_STEP, "N[-M]", 0, "Only these steps, counted from 0", 0},
            {"rank", OPTION_RANK, "N", 0, "Only this rank", 0},
            {"whole", OPTION_WHOLE, NULL, 0,
             "The whole trace, with set-up and warm-up, in place of the steady steps", 0},
            {"top", OPTION_TOP, "N", 0, "Show N rows of each list (default: 5)", 0},
            {"json", OPTION_JSON, NULL, 0, "Print everything as JSON", 0},
            {0},
        },
    .parser = option_parse,
    .children =
        (const struct argp_child[]){{.argp = &input_argp}, {.argp = &recording_output_argp}, {0}},
    .args_doc = "TRACE" RECORDING_ARGS_DOC,
    .doc =
        "Say what limits the steps of a trace: who sets the pace, why the GPU idles, and what is "
        "on the critical path."
        "\vExamples:\n  weir report -- python train.py\n  weir report train.sqlite --range "
        "backward",
};

static int report_data_ask(void *context, struct error *err)
{
    struct report_args *arguments = context;
    struct input *input = &arguments->input;

    report_data_free(&arguments->data);
    return report_data_build(&arguments->data, input->model, &arguments->scope, &input->warnings,
                             err);
}

static int report_run(struct report_args *arguments, struct error *err)
{
    struct input *input = &arguments->input;
    const struct breakdown_layout layout = {input->path, &arguments->scope, arguments->rows};

    if (input_ask(input, report_data_ask, arguments, err))
        return -1;

    FILE *text = text_output(arguments->json);

    if (text)
        breakdown_print(text, &arguments->data, &layout);
    if (arguments->json)
        breakdown_print_json(stdout, &arguments->data, &layout, &input->warnings);
    return 0;
}

int cmd_report(int argc, char **argv, struct error *err)
{
    struct report_args arguments = {.rows = BREAKDOWN_ROWS};

    if (recording_parse(&arguments.recording, &argp, argc, argv, &arguments, err) ||
        recording_settle(&arguments.recording, err))
        return -1;
    if (recording_is_due(&arguments.recording))
        return input_record(&arguments.input, &arguments.recording, RECORDING_PACE, arguments.json,
                            err);

    int rc = report_run(&arguments, err);

    report_data_free(&arguments.data);
    input_close(&arguments.input);
    return rc;
}
