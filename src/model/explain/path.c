/* The critical path: from the last op's end, back along the binding links. */
#include "base/number.h"
#include "model/explain/network.h"

/* The time only goes back, so that the segments cover the span exactly even where the host's and
 * the GPU's clocks disagree. */
struct walk {
    const struct network *network;
    struct explanation *explanation;
    int64_t now_ns;
};

static int walk_back(struct walk *walk, int64_t to_ns, enum segment_kind kind, uint32_t op,
                     uint32_t call)
{
    struct path_segment segment = {MAX(to_ns, walk->network->start_ns), walk->now_ns, op, call,
                                   kind};

    if (segment.start_ns >= segment.end_ns)
        return 0;
    walk->now_ns = segment.start_ns;
    return array_push(&walk->explanation->path, segment);
}

static int start_cross(struct walk *walk, uint32_t op, const struct moment *from)
{
    if (from->kind == MOMENT_OP_START)
        return walk_back(walk, from->time_ns, SEGMENT_OP, from->subject, NONE);
    if (from->kind == MOMENT_OP_END)
        return walk_back(walk, from->time_ns, SEGMENT_LATENCY, op, NONE);

    const struct call *launch = &walk->network->trace->calls.items[from->subject];

    if (walk_back(walk, launch->end_ns, SEGMENT_LATENCY, op, NONE))
        return -1;
    return walk_back(walk, launch->start_ns, SEGMENT_CALL, NONE, from->subject);
}

/* Adds what lies between TO and the moment FROM that binds it. */
static int link_cross(struct walk *walk, const struct moment *to, const struct moment *from)
{
    switch (to->kind) {
    case MOMENT_OP_START:
        return start_cross(walk, to->subject, from);
    case MOMENT_OP_END:
        return walk_back(walk, from->time_ns, SEGMENT_OP, to->subject, NONE);
    case MOMENT_CALL_START:
        return walk_back(walk, from->time_ns, SEGMENT_GAP, NONE, to->subject);
    default:
        /* A copy that waited for its stream has yet to be staged. */
        if (from->kind == MOMENT_CALL_START ||
            walk->network->trace->calls.items[to->subject].flags & CALL_DRAINS)
            return walk_back(walk, from->time_ns, SEGMENT_CALL, NONE, to->subject);
        return walk_back(walk, from->time_ns, SEGMENT_LATENCY, from->subject, to->subject);
    }
}

static int walk_run(struct walk *walk, bool *seen)
{
    const struct network *network = walk->network;
    const struct moment *moments = network->moments.items;
    uint32_t last = network->trace->ops.count - 1;

    while (moments[op_end(last)].time_ns != network->end_ns)
        last--;

    const struct moment *at = &moments[op_end(last)];

    for (; at->binding != NONE && !seen[at->binding]; at = &moments[at->binding]) {
        seen[at->binding] = true;
        if (link_cross(walk, at, &moments[at->binding]))
            return -1;
    }
    /* Nothing is known of what came before. */
    if (at->kind == MOMENT_OP_START || at->kind == MOMENT_OP_END)
        return walk_back(walk, network->start_ns, SEGMENT_LATENCY, at->subject, NONE);
    return walk_back(walk, network->start_ns, SEGMENT_GAP, NONE, at->subject);
}

int path_find(struct explanation *explanation, const struct network *network)
{
    struct walk walk = {network, explanation, network->end_ns};
    bool *seen = zeroed_new(network->moments.count, sizeof *seen);
    int rc = seen ? walk_run(&walk, seen) : -1;
    struct path_segment *path = explanation->path.items;

    for (uint32_t low = 0, high = explanation->path.count; low + 1 < high; low++, high--) {
        struct path_segment later = path[low];

        path[low] = path[high - 1];
        path[high - 1] = later;
    }
    free(seen);
    return rc;
}
