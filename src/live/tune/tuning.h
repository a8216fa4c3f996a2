/* Tuning: from a capture of a program's CUDA graphs to a plan. doc/tune.md has the procedure. */
#pragma once

#include "live/attempt.h"
#include "model/whatif/answer.h"
#include "model/whatif/rewiring.h"
#include "record/protocol/control.h"

/* Why a graph is in no plan. */
enum graph_refusal {
    REFUSAL_NONE,
    REFUSAL_UNSUPPORTED,
    REFUSAL_TEXTURES,
    REFUSAL_UPDATED,
    REFUSAL_UNSTEADY, /* it is not the same from run to run */
    REFUSAL_SERIAL,   /* by whole buffers, each node needs the one before it */
    GRAPH_REFUSALS
};

/* A graph that the captured steps launch. */
struct tuned_graph {
    struct outline outline; /* empty if the recorder made none */
    index_array launches;   /* the first captured op of each */
    uint32_t node_count;
    enum graph_refusal refusal;

    /* Of the layout that was tried last. */
    uint32_t branches, relocated_values;
    int64_t relocated_bytes;
};
typedef ARRAY(struct tuned_graph) tuned_graph_array;

enum tuning_result {
    TUNING_KEPT,
    TUNING_NO_GRAPHS,  /* the answer is a simulation of --graph, and then of that on more streams */
    TUNING_ALL_SERIAL, /* every graph has a refusal */
    TUNING_UNVERIFIED, /* the first verification, of the program's own order, did not pass */
    TUNING_DIFFERED,   /* no layout passed */
    TUNING_NO_GAIN,
    TUNING_UNCLEAR, /* only between the stages: the replay shows a gain that may be noise */
};

/* What the run with the capture has shown. */
struct first_run {
    int64_t elapsed_ns;
    struct plan_request result;
};

/* Set the first six, and zero the rest. */
struct tuning {
    char *const *argv;
    struct control control; /* with the marker of a step */
    uint32_t rounds;        /* of the replay; 0 to choose */
    uint32_t branches;      /* of the only layout to try, which is kept untimed; or 0 */
    const struct model *model;
    struct warnings *warnings;

    struct first_run first_run;
    outline_array first_outlines;

    enum tuning_result result;
    tuned_graph_array graphs;
    uint32_t tried;           /* layouts that were timed */
    struct answer answer;     /* the best layout's verification, and its outcome if it was timed */
    struct rewiring rewiring; /* of that layout */
    struct plan_job job;      /* has the plan, which is empty unless it was kept */
};

/* Needs the footprints of the model's capture, and room for it (gpu/room.h). It runs the program
 * again, forks, and tells its progress on stderr. The caller frees TUNING either way. */
int tuning_run(struct tuning *tuning, struct error *err);
void tuning_free(struct tuning *tuning);

/* Its stages, in order. */

/* Lists the graphs, and gives their outlines what the footprints show. */
int graphs_learn(struct tuning *tuning, struct error *err);

/* Runs the program until the outlines ignore all that differs from run to run. */
int variation_learn(struct tuning *tuning, struct error *err);

/* Verifies and times layouts, and leaves the best in the outlines. */
int layouts_search(struct tuning *tuning, struct error *err);

/* Makes the plan, and fails unless the program itself runs steps with it. */
int plan_confirm(struct tuning *tuning, struct error *err);

/* Settles an unclear gain by timing the program with and without the plan. */
int plan_measure(struct tuning *tuning, struct error *err);
