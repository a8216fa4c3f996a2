/* What the search for races could not see. */
#include <inttypes.h>

#include "base/number.h"
#include "base/text.h"
#include "model/analysis/races/race_check.h"
#include "model/graph/hidden_order.h"
#include "model/graph/host_order.h"

/* One worker's steps begin and end the capture, and the others need not keep its pace. */
static bool worker_has_one_step(const struct race_check *check)
{
    array_each (step, &check->trace->steps)
        if (check->captured[array_index(&check->trace->steps, step)] &&
            check->captured_steps[step->thread].first == check->captured_steps[step->thread].last)
            return true;
    return false;
}

static void scope_note(const struct race_check *check, struct warnings *unchecked)
{
    uint32_t ops = check->trace->ops.count, left = ops - check->capture->captured_ops.count;

    if (left)
        warnings_add(unchecked,
                     "%u of the trace's %u ops, which were not captured, and their races with the "
                     "captured ones",
                     left, ops);
    if (check->races->steps == 1 && check->trace->steps.count > 1)
        warnings_add(unchecked, "Races between one step and the next, as only one was captured");
    else if (check->races->steps > 1 && worker_has_one_step(check))
        warnings_add(unchecked, "Races between the steps of a slower worker, of which only one was "
                                "captured: `record --capture=N` takes more");
    if (check->uncaptured_ops)
        warnings_add(unchecked,
                     "Ops of the captured steps that have no footprint, as those on another GPU, "
                     "or of a worker that was in mid-step when the capture began or ended (%u)",
                     check->uncaptured_ops);
    warnings_add(unchecked, "Races within one kernel, textures and surfaces, and addresses that "
                            "other data would lead to");
}

/* The ops whose pinned memory was not watched for as long as they were pending. */
static void host_note(const struct race_check *check, struct warnings *unchecked)
{
    const struct capture *capture = check->capture;
    const char *reason = trace_meta(check->trace, META_HOST_UNWATCHED);
    int64_t from_ns, until_ns = INT64_MAX;
    uint32_t count = 0, counted = NONE;

    trace_capture_times(check->trace, &from_ns, &until_ns);
    array_each (access, &capture->mem_accesses) {
        uint32_t captured = access->captured_op;
        int64_t awaited_ns = happens_before_awaited_ns(check->order, captured);

        if (captured != counted && mem_access_is_pinned(capture, access) &&
            !check->races_host[captured] && awaited_ns > call_of(check, captured)->end_ns &&
            capture->captured_ops.items[captured].watched_ns < MIN(awaited_ns, until_ns)) {
            counted = captured;
            count++;
        }
    }
    if (count)
        warnings_add(unchecked, "%s reads and writes of the pinned memory of %u pending op%s, %s%s",
                     reason ? "The host's" : "Some of the host's", count, plural(count),
                     reason ? "as " : "which could not be watched throughout", reason ?: "");
}

static void opaque_note(const struct capture *capture, struct warnings *unchecked)
{
    uint32_t *counts = zeroed_new(names_count(&capture->names), sizeof *counts);

    array_each (captured, &capture->captured_ops)
        if (captured->kind == CAPTURED_OP_OPAQUE)
            counts[captured->reason]++;
    for (uint32_t reason = 0; reason < names_count(&capture->names); reason++)
        if (counts[reason])
            warnings_add(unchecked, "What is touched by %s (%u), which cannot be replayed",
                         reason ? capture_name(capture, reason) : "some ops", counts[reason]);
    free(counts);
}

/* Order that was taken for granted. */
static void assumptions_note(const struct race_check *check, struct warnings *unchecked)
{
    const struct graph *graph = check->graph;
    uint32_t begin = check->launches[0], overlapped = 0, shapeless = 0, polls = 0, blocks = 0;
    bool threaded = false;

    for (uint32_t captured = 0; captured < check->capture->captured_ops.count; captured++) {
        const struct call *call = call_of(check, captured);
        const struct op *op = op_of(check, captured);

        overlapped += !!(check->trace->shapes.items[op->shape].flags & SHAPE_PROGRAMMATIC);
        shapeless += call->role == CALL_GRAPH_LAUNCH && op->node == NONE;
        blocks += !!(call->flags & (CALL_BLOCKS | CALL_DRAINS));
        threaded |= call->thread != call_of(check, 0)->thread;
    }
    array_each (edge, &check->trace->edges)
        shapeless +=
            edge->kind == EDGE_INFERRED && check->captured_of[edge->dst] != NONE &&
            check->trace->ops.items[edge->src].call == check->trace->ops.items[edge->dst].call;
    for (uint32_t i = begin; i < check->launches[check->capture->captured_ops.count - 1]; i++)
        polls += graph->commands.items[i].flags & COMMAND_POLLED &&
                 !(check->trace->calls.items[graph->commands.items[i].call].flags & CALL_IMPLIED);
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
        warnings_add(unchecked, "Whether the copies and sets that blocked the host (%u) always do",
                     blocks);
    if (threaded)
        warnings_add(unchecked,
                     "Locks and queues between host threads: hand-offs are inferred, and calls on "
                     "one stream are taken to keep their recorded order");
}

static void anomalies_note(const struct trace *trace, struct warnings *unchecked)
{
    static const char *const kinds[][2] = {
        {"unmodelled_call", "Order through calls that weir does not model, or other processes"},
        {"host_function", "Whether the program waits for its host functions, which order all that "
                          "is launched after they could run"},
        {"value_wait", "Whether each wait for a memory value needs the latest write of that value"},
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

void unchecked_list(const struct race_check *check)
{
    struct warnings *unchecked = &check->races->unchecked;

    scope_note(check, unchecked);
    host_note(check, unchecked);
    assumptions_note(check, unchecked);
    anomalies_note(check->trace, unchecked);
    opaque_note(check->capture, unchecked);
}
