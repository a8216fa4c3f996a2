/* weir shake */
#include "live/shake/shake.h"
#include "base/time.h"
#include "cli/common/cli.h"
#include "cli/common/live.h"
#include "cli/common/text_output.h"
#include "report/shake.h"

enum {
    KEY_RUNS = 256,
    KEY_SEED,
    KEY_BASELINES,
    KEY_CHECK,
    KEY_TIMEOUT,
    KEY_SHRINK_TIME,
    KEY_DELAY,
    KEY_NO_PDL,
    KEY_PLAN,
    KEY_JSON
};

enum {
    DEFAULT_RUNS = 10,
    DEFAULT_BASELINES = 3
};

static const struct argp_option option_table[] = {
    {"runs", KEY_RUNS, "N", 0, "Runs under delays (default 10; with --delay, 1)", 0},
    {"seed", KEY_SEED, "S", 0, "Seed of the delays (default 1)", 0},
    {"baselines", KEY_BASELINES, "N", 0, "Undisturbed runs to learn from (default 3)", 0},
    {"check", KEY_CHECK, "COMMAND", 0,
     "Judge each run by this shell command, which reads the program's output, and not by comparing "
     "outputs",
     0},
    {"timeout", KEY_TIMEOUT, "TIME", 0,
     "A run that takes longer, beyond its delays, has hung (default 20 times an undisturbed one, "
     "and 20s)",
     0},
    {"shrink-time", KEY_SHRINK_TIME, "TIME", 0,
     "Once the program has failed, look for the cause for at most this long (default 60s, or 10 "
     "times an undisturbed run if that is longer)",
     0},
    {"delay", KEY_DELAY, "SEL=TIME", 0, "Try only these delays. " LIVE_DELAY_HELP, 0},
    {"no-pdl", KEY_NO_PDL, NULL, 0, "Let no kernel overlap the previous one on its stream", 0},
    {"plan", KEY_PLAN, "FILE", 0, "Rewire CUDA graphs by this plan in all but the undisturbed runs",
     0},
    {"json", KEY_JSON, NULL, 0, "Print the result as JSON", 0},
    {0},
};

struct shake_arguments {
    struct shake_options shake;
    struct live_delays *delays;
    struct plan_job plan;
    bool json;
};

static error_t option_parse(int key, char *arg, struct argp_state *state)
{
    struct shake_arguments *arguments = state->input;
    struct shake_options *shake = &arguments->shake;

    switch (key) {
    case KEY_RUNS:
        shake->runs = cli_integer(state, "--runs", arg, 1, 1000000);
        return 0;
    case KEY_SEED:
        shake->seed = cli_integer(state, "--seed", arg, 0, INT64_MAX);
        return 0;
    case KEY_BASELINES:
        shake->baselines = cli_integer(state, "--baselines", arg, 2, 1000);
        return 0;
    case KEY_CHECK:
        shake->program.check = arg;
        return 0;
    case KEY_TIMEOUT:
        shake->program.timeout_ns = cli_duration(state, "--timeout", arg);
        if (shake->program.timeout_ns < NS_PER_MS)
            argp_error(state, "--timeout must be at least 1ms");
        return 0;
    case KEY_SHRINK_TIME:
        shake->shrink_time_ns = cli_duration(state, "--shrink-time", arg);
        return 0;
    case KEY_DELAY:
        shake->given = &arguments->delays->rules;
        return live_delay_parse(state, arguments->delays, arg);
    case KEY_NO_PDL:
        shake->no_pdl = true;
        return 0;
    case KEY_PLAN:
        arguments->plan.path = arg;
        shake->program.plan = &arguments->plan;
        return 0;
    case KEY_JSON:
        arguments->json = true;
        return 0;
    case ARGP_KEY_ARG:
        shake->program.argv = &state->argv[state->next - 1];
        state->next = state->argc;
        return 0;
    case ARGP_KEY_END:
        if (!shake->program.argv)
            argp_error(state, "name a program to shake");
        if (!shake->runs)
            shake->runs = shake->given ? 1 : DEFAULT_RUNS;
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static void failure_announce(const struct shake *shake)
{
    shake_print_failure(shake, stderr);
}

int cmd_shake(int argc, char **argv, struct error *err)
{
    static const struct argp argp = {
        .options = option_table,
        .parser = option_parse,
        .args_doc = "-- PROGRAM [ARGUMENT...]",
        .doc = "Run a CUDA program under injected delays until its exit status or output changes, "
               "and find the fewest delays that do it.\v"
               "Ends with status 1 if the program failed, and 4 if it is unclear whether it "
               "passed.\n\n"
               "Example:\n  weir shake -- python -m pytest -q test_overlap.py",
    };
    static struct live_delays delays;
    struct shake_arguments arguments = {.shake = {.seed = 1,
                                                  .baselines = DEFAULT_BASELINES,
                                                  .shrink_time_ns = -1,
                                                  .on_failure = failure_announce},
                                        .delays = &delays};
    struct warnings warnings = {0};
    struct shake shake = {0};

    if (cli_parse(&argp, argc, argv, ARGP_IN_ORDER, &arguments, err))
        return -1;

    struct plan_job *plan = arguments.shake.program.plan;
    int rc = plan && plan_job_open(plan, plan->path, err)
                 ? -1
                 : shake_program(&shake, &arguments.shake, &warnings, err);

    if (!rc && live_delays_report_unused(&delays) && !shake_failed(&shake))
        rc = error_set(err, STATUS_INPUT, "not every delay was applied, so the run shows nothing");
    if (!rc && plan && !plan->has_rewired && !shake_failed(&shake))
        rc = error_set(err, STATUS_INPUT, "the plan rewired no graph, so the run shows nothing");
    warnings_print(&warnings);

    FILE *text = rc ? NULL : text_output(arguments.json);

    if (text)
        shake_print(&shake, &arguments.shake, text);
    if (!rc && arguments.json)
        shake_print_json(&shake, &arguments.shake, &warnings, stdout);
    if (!rc && shake.verdict != SHAKE_STEADY)
        rc = shake_failed(&shake) ? STATUS_FINDING : STATUS_UNDECIDED;
    shake_free(&shake);
    plan_job_free(&arguments.plan);
    warnings_free(&warnings);
    return rc;
}
