/* What a replay runs on the GPU for each task: the program's own op, a copy or set like it, or a
 * stand-in kernel.
 *
 * A duration is a profiler's: it includes a kernel's start and end on the GPU, but not the gap to
 * the next one. A stand-in's blocks therefore hold for less, by what was measured on the GPU
 * for a launch of that very shape; and for more, by as much as the program's gaps were longer.
 *
 * Stand-ins compete only for room on the SMs. What their kernels would lose to each other besides
 * is the simulator's estimate, which comes with each task's timing. */
#pragma once

#include "gpu/work.h"
#include "model/sim/simulate.h"

/* As a timing's gap: whatever the GPU makes it. */
#define GAP_NATURAL (-1)

/* The timing of each task of GRAPH, for the caller to free. The gap after a real transfer is
 * natural. */
struct task_timing *task_timings_new(const struct model *model, const struct graph *graph,
                                     struct error *err);

/* The work that runs TIMING in place of TASK. Inside a CUDA graph, copies are pinned. */
struct work work_of(const struct graph *graph, const struct task *task, struct task_timing timing,
                    bool in_graph, const struct gpu_costs *costs);

/* The same for a task that is CAPTURED_OP of the capture; or for NONE, as work_of(). */
struct work work_of_captured_op(const struct graph *graph, const struct task *task,
                                uint32_t captured_op, struct task_timing timing, bool in_graph,
                                const struct gpu_costs *costs);
