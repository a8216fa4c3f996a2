/* Builds the timing graph, and reads each op's slack and the critical path off it. The path leads
 * from the last op's end back along the critical edges. */
#include "base/number.h"
#include "model/analysis/critical_path/stages.h"
#include "model/graph/collectives.h"
#include "model/graph/ready_queries.h"

const char *const cause_names[CAUSES] = {"host", "stream",      "event",   "queue",
                                         "sms",  "copy_engine", "process", "unknown"};

const char *const segment_kind_names[SEGMENT_KINDS] = {"op", "latency", "call", "gap",
                                                       "unprofiled"};

/* The time only goes back, so that the segments cover the span exactly even where the host's and
 * the GPU's clocks disagree. */
struct path_walk {
    const struct timing_graph *timing;
    const struct explanation *explanation;
    path_visitor *visit;
    void *context;
    int64_t now_ns;
    int64_t *process_starts_ns;
};

struct path_node {
    enum node_kind kind;
    uint32_t subject;
    int64_t time_ns;
};

static struct path_node path_node_of(const struct timing_graph *timing, uint32_t node)
{
    return (struct path_node){node_kind_of(timing, node), node_subject(timing, node),
                              node_time_ns(timing, node)};
}

static void walk_back(struct path_walk *walk, int64_t to_ns, enum segment_kind kind, uint32_t op,
                      uint32_t call)
{
    struct path_segment segment = {MAX(to_ns, walk->timing->start_ns), walk->now_ns, op, call,
                                   kind};

    if (segment.start_ns >= segment.end_ns)
        return;
    walk->now_ns = segment.start_ns;
    walk->visit(walk->context, walk->explanation, &segment);
}

/* Each rank starts its profiler when it gets there, and what it did before is not known. */
static void gap_cross(struct path_walk *walk, int64_t to_ns, uint32_t call)
{
    const struct trace *trace = walk->timing->trace;
    uint32_t process = trace->threads.items[trace->calls.items[call].thread].process;

    walk_back(walk, MAX(to_ns, walk->process_starts_ns[process]), SEGMENT_GAP, NONE, call);
    walk_back(walk, to_ns, SEGMENT_UNPROFILED, NONE, call);
}

static void start_cross(struct path_walk *walk, uint32_t op, const struct path_node *from)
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
static void edge_cross(struct path_walk *walk, const struct path_node *to,
                       const struct path_node *from)
{
    if (to->kind == NODE_OP_START)
        start_cross(walk, to->subject, from);
    else if (to->kind == NODE_OP_END)
        walk_back(walk, from->time_ns, SEGMENT_OP, to->subject, NONE);
    else if (to->kind == NODE_CALL_START)
        gap_cross(walk, from->time_ns, to->subject);
    else if (from->kind == NODE_CALL_START ||
             walk->timing->trace->calls.items[to->subject].flags & CALL_DRAINS)
        walk_back(walk, from->time_ns, SEGMENT_CALL, NONE, to->subject);
    else
        walk_back(walk, from->time_ns, SEGMENT_LATENCY, from->subject, to->subject);
}

static void path_walk_run(const struct timing_graph *timing, const struct explanation *explanation,
                          path_visitor *visit, void *context)
{
    struct path_walk walk = {timing,  explanation,    visit,
                             context, timing->end_ns, process_starts_new(timing->trace)};
    bool *seen = zeroed_new(timing->critical.count, sizeof *seen);
    uint32_t last = timing->trace->ops.count - 1;

    while (timing->trace->ops.items[last].end_ns != timing->end_ns)
        last--;

    struct path_node at = path_node_of(timing, op_end(last));

    for (uint32_t node = op_end(last);
         (node = timing->critical.items[node]) != NONE && !seen[node];) {
        struct path_node from = path_node_of(timing, node);

        seen[node] = true;
        edge_cross(&walk, &at, &from);
        at = from;
    }
    /* Nothing is known of what came before. */
    if (at.kind == NODE_OP_START || at.kind == NODE_OP_END)
        walk_back(&walk, timing->start_ns, SEGMENT_LATENCY, at.subject, NONE);
    else
        gap_cross(&walk, timing->start_ns, at.subject);
    free(walk.process_starts_ns);
    free(seen);
}

/* Fills TIMING, and returns an explanation with all but slack and the path. Takes GRAPH, which is
 * NULL to stand for MODEL's own, and frees it as soon as it has served. */
static struct explanation *explanation_start(struct timing_graph *timing, const struct model *model,
                                             struct graph *graph, bool for_slack)
{
    const struct trace *trace = graph ? graph->trace : model->trace;
    struct explanation *explanation = zeroed_new(1, sizeof *explanation);

    if (!graph && graph_has_ready_queries(model->graph))
        graph = graph_copy(model->graph);
    if (graph)
        graph_relax_ready_queries(graph); /* as the engines run it */
    explanation->stragglers = indexes_new(trace->collectives.count);
    timing_init(timing, trace, for_slack);
    timing_build(timing, model, graph ?: model->graph, explanation->stragglers);
    graph_free(graph);
    explanation->ops = zeroed_new(trace->ops.count, sizeof *explanation->ops);
    causes_find(explanation, timing, model);
    return explanation;
}

static void segment_keep(void *context, const struct explanation *explanation,
                         const struct path_segment *segment)
{
    struct explanation *own = context;

    (void)explanation;
    array_push(&own->path, *segment);
}

struct explanation *explanation_new(const struct model *model)
{
    struct timing_graph timing;
    struct explanation *explanation = explanation_start(&timing, model, NULL, true);
    int64_t *slack_ns = timing_slack_new(&timing);

    for (uint32_t op = 0; op < model->trace->ops.count; op++)
        explanation->ops[op].slack_ns = slack_ns[op_start(op)];
    free(slack_ns);
    path_walk_run(&timing, explanation, segment_keep, explanation);
    timing_free(&timing);

    struct path_segment *path = explanation->path.items;

    for (uint32_t low = 0, high = explanation->path.count; low + 1 < high; low++, high--) {
        struct path_segment later = path[low];

        path[low] = path[high - 1];
        path[high - 1] = later;
    }
    return explanation;
}

struct explanation *explanation_walk(const struct model *model, const struct trace *trace,
                                     path_visitor *visit, void *context, struct error *err)
{
    struct graph *graph = NULL;
    struct timing_graph timing;

    if (trace != model->trace && !(graph = graph_build(trace, NULL, err)))
        return NULL;

    struct explanation *explanation = explanation_start(&timing, model, graph, false);

    path_walk_run(&timing, explanation, visit, context);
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
