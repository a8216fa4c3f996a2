/* Three things bound the launch of an op that has no call: its own start, its correlation id, as
 * those rise with time, and the launches of its neighbours on its stream. Positions here count the
 * calls of the process's launching threads, which leaves out a watchdog's. */
#include "model/graph/build/inferred_launches.h"

#include "base/number.h"

enum call_key {
    KEY_END,
    KEY_CORRELATION,
    KEY_INDEX,
};

static void calls_list(index_array *lists, const struct trace *trace)
{
    bool *launching = zeroed_new(trace->threads.count, sizeof *launching);

    array_each (call, &trace->calls)
        if (call_launches(call))
            launching[call->thread] = true;
    array_each (call, &trace->calls)
        if (launching[call->thread])
            array_push(&lists[trace->threads.items[call->thread].process],
                       array_index(&trace->calls, call));
    free(launching);
}

static int64_t key_of(const struct trace *trace, uint32_t index, enum call_key key)
{
    const struct call *call = &trace->calls.items[index];

    return key == KEY_END ? call->end_ns : key == KEY_INDEX ? index : call->correlation;
}

/* The position of a call whose KEY reaches VALUE while that of the one before does not. */
static uint32_t position_find(const struct trace *trace, const index_array *list, enum call_key key,
                              int64_t value)
{
    return LEADING(list->count, key_of(trace, list->items[at], key) < value);
}

static const index_array *op_list(const index_array *lists, const struct trace *trace,
                                  const struct op *op)
{
    return &lists[op_process(trace, op)];
}

/* Sets POSITIONS to the latest that each op allows. NEIGHBOURS is NONE for each stream. */
static void positions_cap(uint32_t *positions, uint32_t *neighbours, const index_array *lists,
                          const struct trace *trace)
{
    for (uint32_t i = trace->ops.count; i--;) {
        const struct op *op = &trace->ops.items[i];
        const index_array *list = op_list(lists, trace, op);
        uint32_t *next = &neighbours[op->stream];

        if (op->call != NONE) {
            *next = i;
            continue;
        }

        uint32_t by_time = position_find(trace, list, KEY_END, op->start_ns);
        uint32_t by_id =
            op->correlation ? position_find(trace, list, KEY_CORRELATION, op->correlation) : NONE;
        uint32_t next_call = *next == NONE ? NONE : trace->ops.items[*next].call;
        uint32_t by_stream = next_call != NONE ? position_find(trace, list, KEY_INDEX, next_call)
                             : *next != NONE   ? positions[*next]
                                               : NONE;

        positions[i] = MIN(by_time, MIN(by_id, by_stream));
        *next = i;
    }
}

/* No op goes before the previous one on its stream. NEIGHBOURS is NONE for each stream. */
static void inferred_launches_list(inferred_launch_array *inferred, uint32_t *positions,
                                   uint32_t *neighbours, const index_array *lists,
                                   const struct trace *trace)
{
    for (uint32_t i = 0; i < trace->ops.count; i++) {
        const struct op *op = &trace->ops.items[i];
        const index_array *list = op_list(lists, trace, op);
        uint32_t previous = neighbours[op->stream];

        neighbours[op->stream] = i;
        if (op->call != NONE)
            continue;
        if (previous != NONE) {
            uint32_t call = trace->ops.items[previous].call;
            uint32_t least = call == NONE ? positions[previous]
                                          : position_find(trace, list, KEY_INDEX, call + 1);

            positions[i] = MAX(positions[i], least);
        }

        bool after = positions[i] == list->count;
        uint32_t call = list->count ? list->items[positions[i] - after] : NONE;
        enum launch_position place = after          ? LAUNCH_AFTER_LAST_CALL
                                     : positions[i] ? LAUNCH_BEFORE_CALL
                                                    : LAUNCH_BEFORE_FIRST_CALL;

        array_push(inferred, (struct inferred_launch){i, call, place});
    }
}

static int inferred_launch_compare(const void *left, const void *right)
{
    const struct inferred_launch *a = left, *b = right;

    if (a->call != b->call)
        return COMPARE(a->call, b->call);
    return a->place != b->place ? COMPARE(a->place, b->place) : COMPARE(a->op, b->op);
}

void inferred_launches_find(inferred_launch_array *inferred, const struct trace *trace)
{
    bool any = false;

    array_each (op, &trace->ops)
        any |= op->call == NONE;
    if (!any)
        return;

    index_array *lists = zeroed_new(trace->processes.count, sizeof *lists);
    uint32_t *positions = indexes_new(trace->ops.count);
    uint32_t *next = indexes_new(trace->streams.count),
             *previous = indexes_new(trace->streams.count);

    calls_list(lists, trace);
    positions_cap(positions, next, lists, trace);
    inferred_launches_list(inferred, positions, previous, lists, trace);
    array_sort(inferred, inferred_launch_compare);
    for (uint32_t i = 0; i < trace->processes.count; i++)
        array_free(&lists[i]);
    free(lists);
    free(positions);
    free(next);
    free(previous);
}
