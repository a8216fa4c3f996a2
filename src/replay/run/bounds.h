/* What a replay's bounds hold besides the scatter of its rounds.
 *
 * A replay measures the GPU and the driver, but the host's work is only waited out for its recorded
 * time, and stand-ins slow each other as the simulator says. Those parts are as uncertain as in a
 * simulation, so the replayed graphs are also simulated with them varied. */
#pragma once

#include "model/sim/simulate.h"
#include "model/whatif/answer.h"
#include "replay/run/replay_run.h"

struct replay_bounds {
    unsigned known;               /* as simulate_variants() takes it */
    struct variant_runs baseline; /* of the unchanged graph */
};

/* Fills BOUNDS from BASELINE, an open run of MODEL's unchanged graph. */
int replay_bounds_init(struct replay_bounds *bounds, const struct model *model,
                       const struct replay_run *baseline, struct error *err);

/* Widens OUTCOME, which the rounds of RUN gave, by what that run modelled. It also widens by as
 * much as the rounds of BASELINE miss the recording. RUN may be BASELINE. */
int replay_bounds_widen(struct outcome *outcome, const struct replay_bounds *bounds,
                        const struct model *model, const struct replay_run *baseline,
                        const struct replay_run *run, struct error *err);
