/* What the search for races could not see. */
#include <inttypes.h>

#include "model/races/inquest.h"
#include "model/unseen.h"

/* One worker's steps begin and end the capture, and the others need not keep its pace. */
static bool worker_has_one_step(const struct inquest *inquest)
{
    array_each (step, &inquest->trace->steps)
        if (inquest->captured[array_index(&inquest->trace->steps, step)] &&
            inquest->stints[step->thread].first == inquest->stints[step->thread].last)
            return true;
    return false;
}

static void scope_note(const struct inquest *inquest, struct warnings *unchecked)
{
    uint32_t ops = inquest->trace->ops.count, left = ops - inquest->capture->deeds.count;

    if (left)
        warnings_add(unchecked,
                     "%u of the trace's %u ops, which were not captured, and their races with the "
                     "captured ones",
                     left, ops);
    if (inquest->races->steps == 1 && inquest->trace->steps.count > 1)
        warnings_add(unchecked, "Races between one step and the next, as only one was captured");
    else if (inquest->races->steps > 1 && worker_has_one_step(inquest))
        warnings_add(unchecked, "Races between the steps of a slower worker, of which only one was "
                                "captured: `record --capture=N` takes more");
    if (inquest->foreign_ops)
        warnings_add(unchecked,
                     "Ops of the captured steps that have no footprint, as those on another GPU, "
                     "or of a worker that was in mid-step when the capture began or ended (%u)",
                     inquest->foreign_ops);
    warnings_add(unchecked, "Races within one kernel, textures and surfaces, and addresses that "
                            "other data would lead to");
    warnings_add(unchecked,
                 "The host's reads and writes, but for changing the source of an upload");
}

static int opaque_note(const struct capture *capture, struct warnings *unchecked)
{
    uint32_t *counts = zeroed_new(names_count(&capture->names), sizeof *counts);

    if (!counts)
        return -1;
    array_each (deed, &capture->deeds)
        if (deed->kind == DEED_OPAQUE)
            counts[deed->reason]++;
    for (uint32_t reason = 0; reason < names_count(&capture->names); reason++)
        if (counts[reason])
            warnings_add(unchecked, "What is touched by %s (%u), which cannot be replayed",
                         reason ? capture_name(capture, reason) : "some ops", counts[reason]);
    free(counts);
    return 0;
}

/* Order that was taken for granted. */
static void assumptions_note(const struct inquest *inquest, struct warnings *unchecked)
{
    const struct graph *graph = inquest->graph;
    uint32_t begin = inquest->launches[0], overlapped = 0, shapeless = 0, polls = 0, blocks = 0;
    bool threaded = false;

    for (uint32_t deed = 0; deed < inquest->capture->deeds.count; deed++) {
        const struct call *call = inquest_call(inquest, deed);
        const struct op *op = inquest_op(inquest, deed);

        overlapped += !!(inquest->trace->shapes.items[op->shape].flags & SHAPE_PROGRAMMATIC);
        shapeless += call->role == CALL_GRAPH_LAUNCH && op->node == NONE;
        blocks += !!(call->flags & (CALL_BLOCKS | CALL_DRAINS));
        threaded |= call->thread != inquest_call(inquest, 0)->thread;
    }
    array_each (edge, &inquest->trace->edges)
        shapeless += edge->kind == EDGE_INFERRED && inquest->deeds[edge->dst] != NONE;
    for (uint32_t i = begin; i < inquest->launches[inquest->capture->deeds.count - 1]; i++)
        polls += !!(graph->commands.items[i].flags & COMMAND_POLLED);
    if (overlapped)
        warnings_add(unchecked,
                     "Whether kernels that may start before their stream's previous one ends (%u) "
                     "wait for it before they touch its data",
                     overlapped);
    if (shapeless)
        warnings_add(unchecked, "Races inside graph launches whose edges had to be guessed");
    if (polls)
        warnings_add(unchecked,
                     "Whether the program relies on its successful queries (%u), which count as "
                     "waits",
                     polls);
    if (blocks)
        warnings_add(unchecked, "Whether the copies that blocked the host (%u) always do", blocks);
    if (threaded)
        warnings_add(unchecked,
                     "Locks and queues between host threads: hand-offs are inferred, and calls on "
                     "one stream are taken to keep their recorded order");
}

static void anomalies_note(const struct trace *trace, struct warnings *unchecked)
{
    static const char *const kinds[][2] = {
        {"unmodelled_call", "Order through host functions, memory values or other processes"},
        {"unmodelled_node", "Graph nodes that run host code, branch, or order work outside"},
        {"call_without_stream", "Records and waits whose stream is unknown"},
        {"launch_without_op", "Launches whose op was not recorded"},
        {"op_not_tied", "Ops whose launch could not be told"},
        {"untimed_op", "Ops that CUPTI gave no times for"},
        {"dropped_record", "Records that CUPTI dropped"},
        {"damaged_record", "Records that were damaged"},
    };

    for (size_t i = 0; i < LENGTH(kinds); i++)
        if (trace_anomaly_count(trace, kinds[i][0]))
            warnings_add(unchecked, "%s (%" PRId64 " in the trace)", kinds[i][1],
                         trace_anomaly_count(trace, kinds[i][0]));
}

int unchecked_list(const struct inquest *inquest)
{
    struct warnings *unchecked = &inquest->races->unchecked;

    scope_note(inquest, unchecked);
    assumptions_note(inquest, unchecked);
    anomalies_note(inquest->trace, unchecked);
    return opaque_note(inquest->capture, unchecked);
}
