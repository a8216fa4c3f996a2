/* weir simulate */
#include "cli/common/whatif_args.h"

static const struct argp argp = {
    .args_doc = "TRACE [CHANGE...]",
    .doc = "Predicts what the changes would do to the program in TRACE. Needs no GPU."
           "\vExample:\n  weir simulate train.sqlite --streams 1 --delay range:backward=1ms",
    .children = (const struct argp_child[]){{.argp = &whatif_one_argp}, {0}},
};

int cmd_simulate(int argc, char **argv, struct error *err)
{
    return whatif_command(&argp, whatif_simulate, argc, argv, err);
}
