/* The order between captured ops that their data needs. Of the pairs that are ordered, those must
 * stay so that conflict, that have an opaque op, or for which may_conflict_later() holds.
 *
 * There can be quadratically many. But a stream keeps its own order, so each op needs only the last
 * such op of each other stream, and one sweep along that stream finds it for all of them. */
#include "base/number.h"
#include "model/analysis/races/race_check.h"
#include "model/graph/access_index.h"

/* What a stream's ops have done so far. They are numbered from 1, and 0 is none. */
struct stream_sweep {
    const struct race_check *check;
    uint32_t last, last_opaque;
    struct access_index *accesses;
    /* Of the ops in their worker's first captured step. */
    struct access_index *first_step_accesses;
    uint32_t last_moving, last_moving_write;
};

static bool is_opaque(const struct race_check *check, uint32_t captured)
{
    return check->capture->captured_ops.items[captured].kind == CAPTURED_OP_OPAQUE;
}

static void sweep_add(struct stream_sweep *sweep, uint32_t captured)
{
    const struct race_check *check = sweep->check;
    uint32_t launch = check->launches[captured], number = ++sweep->last;

    access_index_add(sweep->accesses, captured, number);
    if (is_opaque(check, captured))
        sweep->last_opaque = number;
    if (step_number_of(check, launch) != captured_steps_of(check, launch).first)
        return;
    access_index_add(sweep->first_step_accesses, captured, number);
    if (check->moving_access[captured])
        sweep->last_moving = number;
    if (check->moving_access[captured] & ~ACCESS_READ)
        sweep->last_moving_write = number;
}

/* The last op so far that may meet SECOND beyond the capture. */
static uint32_t last_later_conflict(const struct stream_sweep *sweep, uint32_t second)
{
    const struct race_check *check = sweep->check;
    struct step_range steps = captured_steps_of(check, check->launches[second]);
    uint8_t moving = check->moving_access[second];
    uint32_t last = 0;

    if (step_number_of(check, check->launches[second]) != steps.last)
        return 0;
    if (moving)
        last = moving == ACCESS_READ ? sweep->last_moving_write : sweep->last_moving;
    for (uint32_t step = steps.first; step < steps.last; step++) {
        uint32_t match = step_match_of(check, second, step);
        uint32_t found =
            match == NONE ? 0 : access_index_last_conflict(sweep->first_step_accesses, match);

        last = MAX(last, found);
    }
    return last;
}

/* The last op so far that SECOND has to follow. */
static uint32_t last_needed(const struct stream_sweep *sweep, uint32_t second)
{
    if (is_opaque(sweep->check, second))
        return sweep->last;

    uint32_t now = access_index_last_conflict(sweep->accesses, second);
    uint32_t later = last_later_conflict(sweep, second);
    uint32_t last = MAX(now, later);

    return MAX(last, sweep->last_opaque);
}

/* OPS are the captured ones of a stream, in order. */
static void stream_sweep(const struct race_check *check, const index_array *ops,
                         struct wait_removal *removal)
{
    uint32_t captured_count = check->capture->captured_ops.count;
    uint32_t stream = launch_of(check, ops->items[0])->stream;
    /* For each count, a list of the other streams' ops that follow just so many of OPS. */
    uint32_t *heads = indexes_new(ops->count + 1), *next = indexes_new(captured_count);
    struct stream_sweep sweep = {.check = check,
                                 .accesses = access_index_new(&check->footprints, ops),
                                 .first_step_accesses = access_index_new(&check->footprints, ops)};

    for (uint32_t second = 0; second < captured_count; second++) {
        if (launch_of(check, second)->stream == stream)
            continue;

        uint32_t before = LEADING(ops->count, happens_before(check->order, ops->items[at], second));

        next[second] = heads[before];
        heads[before] = second;
    }
    array_each (op, ops) {
        sweep_add(&sweep, *op);
        for (uint32_t second = heads[sweep.last]; second != NONE; second = next[second]) {
            uint32_t needed = last_needed(&sweep, second);

            if (needed)
                wait_removal_require(removal, ops->items[needed - 1], second);
        }
    }
    access_index_free(sweep.accesses);
    access_index_free(sweep.first_step_accesses);
    free(heads);
    free(next);
}

void needed_order_require(const struct race_check *check, struct wait_removal *removal)
{
    const struct graph *graph = check->graph;
    index_array *by_stream = zeroed_new(graph->streams.count, sizeof *by_stream);

    array_each (command, &graph->commands)
        if (command->kind == COMMAND_LAUNCH &&
            check->captured_of[command_op(graph, command)] != NONE)
            array_push(&by_stream[command->stream], check->captured_of[command_op(graph, command)]);
    for (uint32_t stream = 0; stream < graph->streams.count; stream++) {
        if (by_stream[stream].count)
            stream_sweep(check, &by_stream[stream], removal);
        array_free(&by_stream[stream]);
    }
    free(by_stream);
}
