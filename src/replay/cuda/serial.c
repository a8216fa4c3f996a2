/* The captured ops on one stream, in order of issue: to compare schedules with, and to time each
 * kernel with no neighbour. */
#include <string.h>

#include "base/child.h"
#include "base/number.h"
#include "gpu/cuda/loaded_capture.h"
#include "gpu/cuda/microbench.h"
#include "gpu/phase.h"
#include "replay/cuda/checker.h"
#include "replay/machine.h"

enum {
    CHAIN_KERNELS = 128, /* that are queued before the first starts */
    TIMED_PASSES = 3,
    COMPARED_RUNS = 3,
};

/* Runs the captured ops from the captured memory. The first run of all has yet to hash that. */
static int run_make(struct checker *checker, struct loaded_capture *loaded, bool first,
                    struct error *err)
{
    const struct capture *capture = checker->state->trace->capture;
    int rc = 0;

    if ((!first && loaded_capture_restore(loaded, err)) || checker_poison(checker, err) ||
        (first && checker_hash(checker, err)))
        return -1;
    if (first)
        checker_note(checker, checker->state->initial, NULL);
    for (uint32_t i = 0; !rc && i < capture->captured_ops.count; i++, child_pulse())
        if (capture->captured_ops.items[i].kind != CAPTURED_OP_OPAQUE)
            rc = checker_launch(checker, i, NULL, (struct launch_options){0}, err);
    if (!rc && !checker_hash(checker, err))
        return 0;
    error_prefix_kind(err, ERROR_CAPTURE, "the captured ops fail on one stream");
    return -1;
}

/* Makes runs with one plan, and leaves the memory and the hashes of the last. */
static int runs_compare(struct checker *checker, struct loaded_capture *loaded, bool first,
                        bool *differs, uint64_t *previous, struct error *err)
{
    uint32_t count = verify_state_slot_count(checker->state);

    memset(differs, 0, count * sizeof *differs);
    for (int run = 0; run < COMPARED_RUNS; run++) {
        if (run_make(checker, loaded, first && !run, err))
            return -1;
        for (uint32_t i = 0; run && i < count; i++)
            differs[i] |= checker->hashes[i] != previous[i];
        memcpy(previous, checker->hashes, count * sizeof *previous);
    }
    return 0;
}

/* Each further plan substitutes for at least one more captured op, so this ends. */
static int nondeterminism_find(struct verify_state *state, struct checker *checker,
                               struct loaded_capture *loaded, struct error *err)
{
    bool *differs = zeroed_new(verify_state_slot_count(state), sizeof *differs);
    uint64_t *previous = zeroed_new(verify_state_slot_count(state), sizeof *previous);
    bool failed = false;

    for (bool first = true, replan = true; !failed && replan; first = false) {
        phase_enter(first ? "running the steps on one stream"
                          : "running them again with the program's bytes for results that vary");
        verify_state_plan(state, NULL);
        failed = checker_load(checker, err) ||
                 runs_compare(checker, loaded, first, differs, previous, err);
        if (!failed)
            verify_state_note_differences(state, differs, &replan);
    }
    /* Inputs that no two runs agree on say nothing about a schedule. */
    for (uint32_t captured_op = 0;
         !failed && captured_op < state->trace->capture->captured_ops.count; captured_op++)
        if (differs[verify_state_input_slot(state, captured_op)])
            checker->hashes[verify_state_input_slot(state, captured_op)] = 0;
    free(differs);
    free(previous);
    return failed ? -1 : 0;
}

/* An optimiser clears the gradients that it has used, so they end as they began. That it wrote them
 * still shows, as they held something else just before. */
static void priors_note(struct verify_state *state, const struct checker *checker)
{
    for (uint32_t i = 0; i < state->ranges.count; i++) {
        const struct verify_range *range = &state->ranges.items[i];

        if (range->writer != NONE && state->real[range->writer] && !range->overwritten &&
            state->initial[i].hash == state->serial[i].hash)
            state->initial[i].hash = checker->hashes[verify_state_prior_slot(state, i)];
    }
}

int machine_run_serially(struct verify_state *state, struct error *err)
{
    static struct checker checker;
    struct gpu_context gpu;
    struct loaded_capture *loaded =
        gpu_context_open(&gpu, 0, err) ? NULL : loaded_capture_open(state->trace, NULL, err);

    checker = (struct checker){.state = state, .loaded = loaded};
    if (!loaded || loaded_capture_back_up(loaded, false, err) ||
        nondeterminism_find(state, &checker, loaded, err))
        return -1;
    checker_note(&checker, state->serial, state->serial_inputs);
    priors_note(state, &checker);
    return state->against_program ? checker_compare(&checker, state->serial, err) : 0;
}

/* Runs COUNT kernels from captured op FIRST on, each between two stand-ins that tell the time. */
static int chain_time(int64_t *alone_ns, struct microbench *bench,
                      const struct loaded_capture *loaded, uint32_t first, uint32_t count,
                      const struct gpu_costs *costs, struct error *err)
{
    if (microbench_gate(bench, 2 * count + 1, err))
        return -1;
    for (uint32_t i = 0; i <= count; i++)
        if (microbench_launch(bench, 0, &WORK_MARKER, i, err) ||
            (i < count && loaded_capture_launch(loaded, first + i, bench->streams[0],
                                                (struct launch_options){0}, err)))
            return -1;
    if (microbench_collect(bench, count + 1, err))
        return -1;
    for (uint32_t i = 0; i < count; i++) {
        int64_t period_ns = bench->stamps[i + 1].start_ns - bench->stamps[i].start_ns;
        int64_t took_ns = MAX(period_ns - marker_cost_ns(costs) - costs->gap_ns, 1);

        alone_ns[first + i] = alone_ns[first + i] ? MIN(alone_ns[first + i], took_ns) : took_ns;
    }
    return 0;
}

int machine_time_alone(int64_t *alone_ns, const struct trace *trace, const struct gpu_costs *costs,
                       struct error *err)
{
    const struct captured_op *captured_ops = trace->capture->captured_ops.items;
    uint32_t count = trace->capture->captured_ops.count;
    struct microbench bench;
    struct loaded_capture *loaded =
        microbench_open(&bench, 0, err) ? NULL : loaded_capture_open(trace, NULL, err);
    int rc = loaded ? loaded_capture_back_up(loaded, false, err) : -1;

    for (int pass = 0; !rc && pass < TIMED_PASSES; pass++) {
        rc = pass ? loaded_capture_restore(loaded, err) : 0;
        for (uint32_t first = 0, end; !rc && first < count; first = MAX(end, first + 1)) {
            for (end = first; end < MIN(count, first + CHAIN_KERNELS) &&
                              captured_ops[end].kind == CAPTURED_OP_KERNEL;)
                end++;
            child_pulse();
            if (end > first)
                rc = chain_time(alone_ns, &bench, loaded, first, end - first, costs, err);
            else if (captured_ops[first].kind != CAPTURED_OP_OPAQUE)
                rc = loaded_capture_launch(loaded, first, bench.streams[0],
                                           (struct launch_options){0}, err);
        }
    }
    return rc;
}
