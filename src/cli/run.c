/* weir run */
#include "base/time.h"
#include "cli/common/publish.h"
#include "cli/common/whatif_args.h"
#include "live/run/launch.h"
#include "live/run/rounds.h"
#include "record/launcher/record.h"
#include "report/live.h"

enum {
    KEY_COMPARE = 256,
    KEY_ROUNDS,
    KEY_STEP,
    KEY_END,
    KEY_TIMEOUT,
    KEY_JSON,
    KEY_PLAN,
};

enum {
    DEFAULT_ROUNDS = 4,
    ROUNDS_LIMIT = 10000
};

static const struct argp_option option_table[] = {
    {"compare", KEY_COMPARE, NULL, 0,
     "Run the program in turns with and without the changes, and say what they gain", 0},
    {"rounds", KEY_ROUNDS, "N", 0, "Run each N times (default 4); more rounds narrow the bounds",
     0},
    {"step", KEY_STEP, "SEL", 0, CLI_STEP_HELP, 0},
    {"end", KEY_END, NULL, 0, "End each run once its steps have been timed", 0},
    {"timeout", KEY_TIMEOUT, "TIME", 0,
     "A run that takes longer has hung (default 20 times the first one, and 20s)", 0},
    {"json", KEY_JSON, NULL, 0, "Print the answer as one JSON object", 0},
    {"plan", KEY_PLAN, "FILE", 0, "Rewire the CUDA graphs that match this plan of `weir tune`", 0},
    {0},
};

struct run_arguments {
    struct whatif_args whatif;
    struct live_options live;
    const char *plan; /* its path, or NULL */
    bool compare;
    const char *compare_option; /* one that was given and only --compare takes, or NULL */
};

static error_t step_parse(struct argp_state *state, struct live_options *live, const char *arg)
{
    struct record_options record = {0};
    struct error err = {0};

    if (record_set_marker(&record, arg, &err))
        return cli_refuse(state, &err);
    live->control = record.control;
    return 0;
}

static error_t option_parse(int key, char *arg, struct argp_state *state)
{
    struct run_arguments *arguments = state->input;
    struct live_options *live = &arguments->live;

    if (key > KEY_COMPARE && key <= KEY_JSON)
        arguments->compare_option = option_table[key - KEY_COMPARE].name;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &arguments->whatif;
        return 0;
    case KEY_COMPARE:
        arguments->compare = true;
        return 0;
    case KEY_ROUNDS:
        live->rounds = (uint32_t)cli_integer(state, "--rounds", arg, 2, ROUNDS_LIMIT);
        return 0;
    case KEY_STEP:
        return step_parse(state, live, arg);
    case KEY_END:
        live->end_program = true;
        return 0;
    case KEY_TIMEOUT:
        live->timeout_ns = cli_duration(state, "--timeout", arg);
        if (live->timeout_ns < NS_PER_MS)
            argp_error(state, "--timeout must be at least 1ms");
        return 0;
    case KEY_JSON:
        arguments->whatif.json = true;
        return 0;
    case KEY_PLAN:
        if (arguments->plan)
            argp_error(state, "give --plan once");
        arguments->plan = arg;
        return 0;
    case ARGP_KEY_ARG:
        live->argv = &state->argv[state->next - 1];
        state->next = state->argc;
        return 0;
    case ARGP_KEY_END:
        if (!live->argv)
            argp_error(state, "name a program to run");
        if (arguments->compare_option && !arguments->compare)
            argp_error(state, "--%s needs --compare", arguments->compare_option);
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static int comparison_print(struct run_arguments *arguments, const struct live_changes *changes,
                            struct error *err)
{
    struct whatif_args *whatif = &arguments->whatif;

    if (live_compare(&whatif->answer, changes, &arguments->live, &whatif->input.warnings, err))
        return -1;
    whatif->answer.plan = arguments->plan;
    return whatif_print(whatif, live_print, live_print_json, err);
}

/* The program's own failure outranks a change that could not be made. */
static int program_run(struct run_arguments *arguments, struct live_changes *changes,
                       struct error *err)
{
    if (changes->plan && !changes->plan->plan.count) {
        warnings_add(&arguments->whatif.input.warnings, "the plan changes nothing");
        changes->plan = NULL;
    }

    int wait_status;
    int refused = live_launch(changes, arguments->live.argv, &wait_status,
                              &arguments->whatif.input.warnings, err);

    if (refused < 0)
        return -1;
    return refused && !wait_status ? STATUS_INPUT : status_pass_on(wait_status);
}

int cmd_run(int argc, char **argv, struct error *err)
{
    const struct argp_child children[] = {{.argp = whatif_live_argp()}, {0}};
    const struct argp argp = {
        .options = option_table,
        .parser = option_parse,
        .args_doc = "[CHANGE...] -- PROGRAM [ARGUMENT...]",
        .doc = "Run a CUDA program with changes to its schedule, and with no change to its code. "
               "Streams can only become fewer, and workers are processes.\v"
               "Example:\n  weir run --streams 1 --compare -- python train.py",
        .children = children,
    };
    static struct live_changes changes;
    struct run_arguments arguments = {.whatif = WHATIF_ARGS_BLANK, .live.rounds = DEFAULT_ROUNDS};
    struct plan_job plan = {0};
    struct whatif_args *whatif = &arguments.whatif;
    int rc = -1;

    if (!cli_parse(&argp, argc, argv, ARGP_IN_ORDER, &arguments, err) &&
        !live_changes_make(&changes, &whatif->setting, err) &&
        !(arguments.plan && plan_job_open(changes.plan = &plan, arguments.plan, err)) &&
        !setting_expand(&whatif->setting, &whatif->settings, err))
        rc = arguments.compare ? comparison_print(&arguments, &changes, err)
                               : program_run(&arguments, &changes, err);
    whatif_close(whatif);
    plan_job_free(&plan);
    changes.plan = NULL;
    return rc;
}
