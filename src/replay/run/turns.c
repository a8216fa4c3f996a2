#include "replay/run/turns.h"

#include <string.h>

#include "base/map.h"

static uint32_t handovers_get(const struct map *handovers, uint32_t from, uint32_t to)
{
    return map_get(handovers, from, to) + 1; /* NONE gives 0 */
}

/* A kernel starts only in its own process's turn. If the next one to start is another's, within a
 * time slice, no third process has had a whole turn between them. */
static struct map handovers_count(const struct model *model)
{
    const struct trace *trace = model->trace;
    const struct op **latest = zeroed_new(trace->devices.count, sizeof *latest); /* on each GPU */
    struct map handovers = {0};

    array_each (op, &trace->ops) {
        if (op->kind != OP_KERNEL)
            continue;

        uint32_t gpu = op_gpu(trace, op), to = op_process(trace, op);
        uint32_t from = latest[gpu] ? op_process(trace, latest[gpu]) : to;

        if (from != to && op->start_ns - latest[gpu]->start_ns < model->gpus[gpu].time_slice_ns)
            map_put(&handovers, from, to, handovers_get(&handovers, from, to));
        latest[gpu] = op;
    }
    free(latest);
    return handovers;
}

void turns_order(index_array *processes, const struct model *model)
{
    struct map handovers = handovers_count(model);
    uint32_t *items = processes->items;

    for (uint32_t place = 1; place < processes->count; place++) {
        uint32_t from = items[place - 1], best = place;

        for (uint32_t i = place + 1; i < processes->count; i++)
            if (handovers_get(&handovers, from, items[i]) >
                handovers_get(&handovers, from, items[best]))
                best = i;

        uint32_t next = items[best];

        memmove(items + place + 1, items + place, (best - place) * sizeof *items);
        items[place] = next;
    }
    map_free(&handovers);
}
