/* Gives NCCL's kernels the collectives that the recorder described. The matcher joins those of the
 * ranks later, by their groups and numbers. */
#include <inttypes.h>
#include <stdio.h>

#include "base/number.h"
#include "record/convert/source.h"
#include "trace/communication.h"

void source_define_collective(struct source *source, const struct spool_collective *record)
{
    map_put(&source->collectives, record->node, record->correlation,
            source->seen_collectives.count);
    array_push(&source->seen_collectives, *record);
}

/* The transfers from one rank to another are a group of their own, as in a profile. */
static uint32_t group_name(struct trace *trace, const struct spool_collective *seen)
{
    char name[64];
    int length = snprintf(name, sizeof name, "nccl %016" PRIx64, seen->communicator);

    if (seen->sender >= 0)
        snprintf(name + length, sizeof name - (size_t)length, " %d->%d", seen->sender,
                 seen->receiver);
    return names_add(&trace->names, name);
}

static void collective_add(struct source *source, uint32_t index, struct op *op)
{
    struct trace *trace = source->trace;

    if (index == NONE || op->kind != OP_KERNEL || !kernel_meets_peers(trace_name(trace, op->name)))
        return;

    const struct spool_collective *seen = &source->seen_collectives.items[index];
    struct collective collective = {
        .sequence = seen->sequence,
        .bytes = MAX(seen->bytes, 0),
        .group = group_name(trace, seen),
        .ranks = seen->ranks,
        .kind = seen->kind % COLLECTIVE_KINDS,
        .flags = seen->sequence ? COLLECTIVE_NUMBERED : 0,
    };

    op->collective = trace->collectives.count;
    array_push(&trace->collectives, collective);
}

void source_add_collectives(struct source *source)
{
    struct trace *trace = source->trace;

    for (uint32_t i = source->first_op; source->collectives.count && i < trace->ops.count; i++) {
        struct op *op = &trace->ops.items[i];

        if (op->correlation && !source_is_stuck(source, (uint32_t)op->correlation))
            collective_add(source, map_get(&source->collectives, 0, (uint64_t)op->correlation), op);
    }
    array_each (node, &source->graph_ops) {
        uint64_t original = topologies_original(&source->topologies, node->node);

        if (original)
            collective_add(source, map_get(&source->collectives, original, 0),
                           &trace->ops.items[node->op]);
    }
}
