/* weir replay */
#include "cli/common/whatif_args.h"
#include "gpu/phase.h"

static const struct argp_child children[] = {
    {.argp = &whatif_one_argp},
    {.argp = &whatif_replay_argp},
    {.argp = &whatif_verify_argp},
    {0},
};

static error_t option_parse(int key, char *arg, struct argp_state *state)
{
    (void)arg;
    if (key == ARGP_KEY_END && verbose_output)
        phases_log();
    else if (key == ARGP_KEY_INIT)
        whatif_share(state, children, state->input);
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

static const struct argp argp = {
    .parser = option_parse,
    .args_doc = "TRACE [CHANGE...]",
    .doc = "Measures what the changes would do to the program in TRACE, by running its schedule on "
           "this machine's GPU with and without them, in alternating rounds. --verbose also "
           "logs each phase with its time, and shows what the program's kernels print."
           "\vExample:\n  weir replay train.sqlite --streams 1 -o folded.sqlite",
    .children = children,
};

int cmd_replay(int argc, char **argv, struct error *err)
{
    return whatif_command(&argp, whatif_replay, argc, argv, err);
}
