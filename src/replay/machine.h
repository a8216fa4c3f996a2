/* What a replay needs of CUDA. Call these only in a child (base/child.h), which keeps what they
 * make until it is stopped. In a build without a CUDA toolkit, each fails with STATUS_MISSING. */
#pragma once

#include "replay/run/shm.h"
#include "replay/verify/verify_state.h"

/* Fills the `initial` and `serial` findings of STATE, and finds its nondeterministic captured ops.
 */
int machine_run_serially(struct verify_state *state, struct error *err);

/* Fills the zeroed ALONE_NS, for each kernel among the captured ops of TRACE's capture, with its
 * duration when nothing runs beside it. */
int machine_time_alone(int64_t *alone_ns, const struct trace *trace, const struct gpu_costs *costs,
                       struct error *err);

struct executor;

/* Starts CUDA, and makes the streams, events, graphs and memory of one PROCESS of PLAN. For a
 * verification, STATE has been planned for it; else it is NULL. */
int machine_prepare(struct executor **made, const struct plan *plan, struct replay_shm *shm,
                    uint32_t process, const struct verify_state *state, struct error *err);

/* Before each round: puts the capture's memory back, and poisons it for a verification. */
int machine_rewind(struct executor *executor, struct error *err);

/* Runs one round, together with the plan's other processes. */
int machine_play(struct executor *executor, struct error *err);

/* Puts the round's stamps in the shared state. It uses the GPU, so all processes must have played.
 */
int machine_collect(struct executor *executor, struct error *err);

/* After a round: fills the `scheduled` findings of the verification state. */
int machine_inspect(struct executor *executor, struct error *err);
