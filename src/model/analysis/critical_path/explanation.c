/* Builds the timing graph, and reads each op's slack and the critical path off it. The path leads
 * from the last op's end back along the critical edges. */
#include "base/number.h"
#include "model/analysis/critical_path/stages.h"

const char *const cause_names[CAUSES] = {"host", "stream",      "event",   "queue",
                                         "sms",  "copy_engine", "process", "unknown"};

const char *const segment_kind_names[SEGMENT_KINDS] = {"op", "latency", "call", "gap"};

/* The time only goes back, so that the segments cover the span exactly even where the host's and
 * the GPU's clocks disagree. */
struct path_walk {
    const struct timing_graph *timing;
    struct explanation *explanation;
    int64_t now_ns;
};

static void walk_back(struct path_walk *walk, int64_t to_ns, enum segment_kind kind, uint32_t op,
                      uint32_t call)
{
    struct path_segment segment = {MAX(to_ns, walk->timing->start_ns), walk->now_ns, op, call,
                                   kind};

    if (segment.start_ns >= segment.end_ns)
        return;
    walk->now_ns = segment.start_ns;
    array_push(&walk->explanation->path, segment);
}

static void start_cross(struct path_walk *walk, uint32_t op, const struct timing_node *from)
{
    if (from->kind == NODE_OP_START) {
        walk_back(walk, from->time_ns, SEGMENT_OP, from->subject, NONE);
    } else if (from->kind == NODE_OP_END) {
        walk_back(walk, from->time_ns, SEGMENT_LATENCY, op, NONE);
    } else {
        const struct call *launch = &walk->timing->trace->calls.items[from->subject];

        walk_back(walk, launch->end_ns, SEGMENT_LATENCY, op, NONE);
        walk_back(walk, launch->start_ns, SEGMENT_CALL, NONE, from->subject);
    }
}

/* Adds what lies between TO and the node FROM that its critical edge comes from. A copy that waited
 * for its stream to drain has yet to be staged, so the rest of its call is work and not latency. */
static void edge_cross(struct path_walk *walk, const struct timing_node *to,
                       const struct timing_node *from)
{
    if (to->kind == NODE_OP_START)
        start_cross(walk, to->subject, from);
    else if (to->kind == NODE_OP_END)
        walk_back(walk, from->time_ns, SEGMENT_OP, to->subject, NONE);
    else if (to->kind == NODE_CALL_START)
        walk_back(walk, from->time_ns, SEGMENT_GAP, NONE, to->subject);
    else if (from->kind == NODE_CALL_START ||
             walk->timing->trace->calls.items[to->subject].flags & CALL_DRAINS)
        walk_back(walk, from->time_ns, SEGMENT_CALL, NONE, to->subject);
    else
        walk_back(walk, from->time_ns, SEGMENT_LATENCY, from->subject, to->subject);
}

static void walk_run(struct path_walk *walk, bool *seen)
{
    const struct timing_graph *timing = walk->timing;
    const struct timing_node *nodes = timing->nodes.items;
    uint32_t last = timing->trace->ops.count - 1;

    while (nodes[op_end(last)].time_ns != timing->end_ns)
        last--;

    const struct timing_node *at = &nodes[op_end(last)];

    for (; at->critical != NONE && !seen[at->critical]; at = &nodes[at->critical]) {
        seen[at->critical] = true;
        edge_cross(walk, at, &nodes[at->critical]);
    }
    /* Nothing is known of what came before. */
    if (at->kind == NODE_OP_START || at->kind == NODE_OP_END)
        walk_back(walk, timing->start_ns, SEGMENT_LATENCY, at->subject, NONE);
    else
        walk_back(walk, timing->start_ns, SEGMENT_GAP, NONE, at->subject);
}

static void path_find(struct explanation *explanation, const struct timing_graph *timing)
{
    struct path_walk walk = {timing, explanation, timing->end_ns};
    bool *seen = zeroed_new(timing->nodes.count, sizeof *seen);

    walk_run(&walk, seen);
    free(seen);

    struct path_segment *path = explanation->path.items;

    for (uint32_t low = 0, high = explanation->path.count; low + 1 < high; low++, high--) {
        struct path_segment later = path[low];

        path[low] = path[high - 1];
        path[high - 1] = later;
    }
}

struct explanation *explanation_new(const struct model *model)
{
    const struct trace *trace = model->trace;
    struct explanation *explanation = zeroed_new(1, sizeof *explanation);
    struct timing_graph timing;

    explanation->ops = zeroed_new(trace->ops.count, sizeof *explanation->ops);
    explanation->stragglers = indexes_new(trace->collectives.count);
    timing_init(&timing, trace);
    timing_build(&timing, model, explanation->stragglers);
    causes_find(explanation, &timing, model);

    int64_t *slack_ns = timing_slack_new(&timing);

    for (uint32_t op = 0; op < trace->ops.count; op++)
        explanation->ops[op].slack_ns = slack_ns[op_start(op)];
    free(slack_ns);
    path_find(explanation, &timing);
    timing_free(&timing);
    return explanation;
}

void explanation_free(struct explanation *explanation)
{
    if (!explanation)
        return;
    free(explanation->ops);
    free(explanation->stragglers);
    array_free(&explanation->path);
    array_free(&explanation->idle);
    free(explanation);
}
