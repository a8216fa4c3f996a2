/* weir shake */
#include "shake/shake.h"
#include "base/time.h"
#include "cli/cli.h"
#include "cli/live.h"
#include "shake/print.h"

enum {
    KEY_RUNS = 256,
    KEY_SEED,
    KEY_BASELINES,
    KEY_CHECK,
    KEY_TIMEOUT,
    KEY_DELAY,
    KEY_NO_PDL,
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
    {"delay", KEY_DELAY, "SEL=TIME", 0, "Try only these delays. " LIVE_DELAY_HELP, 0},
    {"no-pdl", KEY_NO_PDL, NULL, 0, "Let no kernel overlap the previous one on its stream", 0},
    {"json", KEY_JSON, NULL, 0, "Print the result as JSON", 0},
    {0},
};

struct arguments {
    struct shake_options shake;
    struct live_delays *delays;
    bool json;
};

static error_t option_parse(int key, char *arg, struct argp_state *state)
{
    struct arguments *arguments = state->input;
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
    case KEY_DELAY:
        shake->given = &arguments->delays->rules;
        return live_delay_parse(state, arguments->delays, arg);
    case KEY_NO_PDL:
        shake->no_pdl = true;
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

int cmd_shake(int argc, char **argv, struct error *err)
{
    static const struct argp argp = {
        .options = option_table,
        .parser = option_parse,
        .args_doc = "-- PROGRAM [ARGUMENT...]",
        .doc = "Run a CUDA program under injected delays until its exit status or output changes, "
               "and find the fewest delays that do it.\v"
               "Ends with status 1 if the program failed.\n\n"
               "Example:\n  weir shake -- python -m pytest -q test_overlap.py",
    };
    static struct live_delays delays;
    struct arguments arguments = {.shake = {.seed = 1, .baselines = DEFAULT_BASELINES},
                                  .delays = &delays};
    struct warnings warnings = {0};
    struct shake shake = {0};

    if (cli_parse(&argp, argc, argv, ARGP_IN_ORDER, &arguments, err))
        return -1;

    int rc = shake_program(&shake, &arguments.shake, &warnings, err);

    if (!rc && live_delays_report_unused(&delays) && shake.verdict == SHAKE_STEADY)
        rc = error_set(err, STATUS_INPUT, "not every delay was applied, so the run shows nothing");
    warnings_print(&warnings);
    if (!rc)
        rc = arguments.json ? shake_print_json(&shake, &arguments.shake, &warnings, stdout, err)
                            : shake_print(&shake, &arguments.shake, stdout, err);
    if (!rc && shake.verdict != SHAKE_STEADY)
        rc = STATUS_FINDING;
    shake_free(&shake);
    warnings_free(&warnings);
    return rc;
}
