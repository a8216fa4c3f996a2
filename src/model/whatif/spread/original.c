#include "model/whatif/spread/original.h"

#include "base/time.h"
#include "model/graph/conflict.h"
#include "model/graph/hidden_order.h"
#include "model/whatif/spread/relocate.h"

void original_order_save(struct original_order *original, const struct rewrite *rewrite)
{
    original->stream_count = rewrite->graph->streams.count;
    fork_regions_find(&original->regions, rewrite->graph);
    temporaries_find(&original->temporaries, rewrite->trace->capture, &original->regions,
                     rewrite->setting);
    original->order = happens_before_new(rewrite->graph);
}

void original_order_free(struct original_order *original)
{
    fork_regions_free(&original->regions);
    temporaries_free(&original->temporaries);
    happens_before_free(original->order);
}

static void conflict_tell(const struct conflict *conflict, struct rewrite *rewrite)
{
    const struct trace *trace = rewrite->trace;
    uint32_t first = trace->capture->captured_ops.items[conflict->first].op;
    uint32_t second = trace->capture->captured_ops.items[conflict->second].op;
    char text[sizeof rewrite->layout->conflict];

    snprintf(text, sizeof text, "op %u (%.120s) %s %s that op %u (%.120s) %s%s", second,
             trace_op_name(trace, second),
             conflict->second_access == ACCESS_READ ? "reads" : "writes",
             size_show(conflict->size_bytes).text, first, trace_op_name(trace, first),
             conflict->exact ? "" : "possibly ",
             conflict->first_access == ACCESS_READ ? "reads" : "writes");
    warnings_add(rewrite->warnings, "the changed program has a race: %s", text);
    if (rewrite->layout)
        snprintf(rewrite->layout->conflict, sizeof text, "%s", text);
}

static bool conflicts_check(const struct original_order *original, struct rewrite *rewrite)
{
    conflict_array conflicts = {0};

    conflicts_find(&conflicts, rewrite->graph, original->order, 1);

    bool safe = !conflicts.count;

    if (!safe)
        conflict_tell(conflicts.items, rewrite);
    array_free(&conflicts);
    return safe;
}

bool original_order_check(const struct original_order *original, struct rewrite *rewrite)
{
    struct graph *graph = rewrite->graph;
    struct stream_layout *layout = rewrite->layout;
    struct happens_before *order = happens_before_new(graph);

    temporaries_relocate(graph, layout, &original->temporaries, original->order, order);
    happens_before_free(order);
    if (layout)
        layout_describe(layout, graph, original->stream_count);
    if (graph->relocations.count && !rewrite->setting->vetted)
        warnings_add(rewrite->warnings,
                     "temporaries that shared memory got %s of their own; that is unverified until "
                     "a replay with real kernels has tried it",
                     size_show(graph->relocated_bytes).text);
    if (trace_hides_order(graph->trace))
        warnings_add(rewrite->warnings,
                     "the trace lacks some of the program's order, such as that of host functions "
                     "or memory values: make sure that the new streams keep it");
    return conflicts_check(original, rewrite);
}
