/* Which tasks of a replay are the program's own ops, and which of those must be timed.
 *
 * A captured op is only safe to run on the memory that it was captured with: an index that it reads
 * may otherwise be some other tensor's float. So real ops always run as the capture has them, in
 * order and from the restored memory. Each round does that once, in the captured steps.
 *
 * To time more of the host's steps, later ones that match may repeat the captured ones. Before each
 * repetition the thread waits for the GPU and restores the memory, and at least one step of
 * stand-ins fills the queues again. That step is not timed. */
#pragma once

#include "replay/plan/crop.h"

enum kernel_mode {
    KERNEL_MODE_STAND_INS,
    KERNEL_MODE_CAPTURED, /* the captured ops are real */
    /* Only those of the first captured step are. The next one starts from its results, and if those
     * are nondeterministic it may route or index in ways that its captured sizes do not allow. */
    KERNEL_MODE_FIRST_STEP,
};

struct binding_options {
    enum kernel_mode mode;
    bool repeated; /* later steps repeat the real ones where they can */
    bool detailed; /* each real op is marked, which slows it */
};

struct binding {
    uint32_t captured_op; /* or NONE */
    /* A real op cannot tell its own times, so a stand-in that holds for no time follows it. */
    bool marked;
    /* Before its launch, the memory is restored to what it was before captured op `restored_to`. */
    bool restores;
    uint32_t restored_to;
};

/* The binding of each task of GRAPH, for the caller to free. The real ops that no later one of
 * their step waits for are marked. Of a captured worker's steps in GRAPH, only those with real ops
 * stay steady. O(n). */
struct binding *bindings_new(struct graph *graph, struct binding_options options);

/* The part of GRAPH that is worth timing: the capture, and its repetitions in about
 * a second of steps. With several workers that is all of it. */
struct crop bindings_crop(const struct graph *graph, struct binding_options options);

/* Warns of what runs as a stand-in in the steps that are timed, and if those are few or unlike the
 * rest. */
void bindings_judge(struct warnings *warnings, const struct graph *graph,
                    const struct binding *bindings);
