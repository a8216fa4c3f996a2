/* What simulate, replay, sweep and advise share: their options for changes and replays, and the way
 * from those options to an engine's answer. The options for changes come from whatif.def. */
#pragma once

#include "cli/common/input.h"
#include "replay/replay.h"
#include "report/prediction.h"

/* Start from WHATIF_ARGS_BLANK. */
struct whatif_args {
    struct input input;
    struct setting setting; /* as written, with its lists */
    struct replay_options replay;
    const char *replay_option; /* one that was given and only a replay takes, or NULL */
    const char *output;
    bool json;

    setting_array settings;
    struct answer answer;
};

#define WHATIF_ARGS_BLANK ((struct whatif_args){.replay.rank = -1})

/* Children for argp, whose input is that struct. */
extern const struct argp whatif_argp; /* the trace, the model's options and --json */
extern const struct argp whatif_changes_argp;
extern const struct argp whatif_one_argp; /* both of those, and -o for one setting's trace */
extern const struct argp whatif_replay_argp, whatif_verify_argp;

/* The same as whatif_changes_argp, but its help shows only those that can be made live. */
const struct argp *whatif_live_argp(void);

/* For ARGP_KEY_INIT in a parser whose CHILDREN are some of those. */
void whatif_share(struct argp_state *state, const struct argp_child *children,
                  struct whatif_args *whatif);

/* Each fills the answer for the settings of WHATIF, and first loads its trace. */
typedef int whatif_engine(struct whatif_args *whatif, bool want_trace, struct error *err);
whatif_engine whatif_simulate, whatif_replay;

/* A whole command about one setting: parses with ARGP, asks ENGINE, and prints the answer. */
int whatif_command(const struct argp *argp, whatif_engine *engine, int argc, char **argv,
                   struct error *err);

/* Prints the answer in the forms that are asked for. Returns the exit status, which tells of a
 * failed verification; or -1. */
int whatif_print(const struct whatif_args *whatif, prediction_printer *print_text,
                 prediction_printer *print_json, struct error *err);

/* Prints the warnings, and frees all that WHATIF holds. */
void whatif_close(struct whatif_args *whatif);
