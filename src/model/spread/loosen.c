#include "model/spread/loosen.h"

#include "base/time.h"
#include "model/conflict.h"
#include "model/unseen.h"

int loosening_begin(struct loosening *loosening, const struct rewrite *rewrite)
{
    loosening->stream_count = rewrite->graph->streams.count;
    if (stretches_find(&loosening->stretches, rewrite->graph) ||
        temporaries_find(&loosening->temporaries, rewrite->trace->capture, &loosening->stretches,
                         rewrite->setting))
        return error_memory(rewrite->err);
    loosening->order = precedence_new(rewrite->graph, rewrite->err);
    return loosening->order ? 0 : -1;
}

void loosening_free(struct loosening *loosening)
{
    stretches_free(&loosening->stretches);
    temporaries_free(&loosening->temporaries);
    precedence_free(loosening->order);
}

static void conflict_tell(const struct conflict *conflict, struct rewrite *rewrite)
{
    const struct trace *trace = rewrite->trace;
    uint32_t first = trace->capture->deeds.items[conflict->first].op;
    uint32_t second = trace->capture->deeds.items[conflict->second].op;
    char text[sizeof rewrite->arrangement->conflict];

    snprintf(text, sizeof text, "op %u (%.120s) %s %s that op %u (%.120s) %s%s", second,
             trace_op_name(trace, second),
             conflict->second_access == ACCESS_READ ? "reads" : "writes",
             size_show(conflict->size_bytes).text, first, trace_op_name(trace, first),
             conflict->exact ? "" : "possibly ",
             conflict->first_access == ACCESS_READ ? "reads" : "writes");
    warnings_add(rewrite->warnings, "the changed program has a race: %s", text);
    if (rewrite->arrangement)
        snprintf(rewrite->arrangement->conflict, sizeof text, "%s", text);
}

static int conflicts_check(const struct loosening *loosening, struct rewrite *rewrite)
{
    conflict_array conflicts = {0};
    int rc = conflicts_find(&conflicts, rewrite->graph, loosening->order, 1, rewrite->err);

    if (!rc && conflicts.count) {
        conflict_tell(conflicts.items, rewrite);
        rc = 1;
    }
    array_free(&conflicts);
    return rc;
}

int loosening_finish(const struct loosening *loosening, struct rewrite *rewrite)
{
    struct graph *graph = rewrite->graph;
    struct arrangement *arrangement = rewrite->arrangement;
    struct precedence *order = precedence_new(graph, rewrite->err);
    bool failed =
        !order || temporaries_relocate(graph, arrangement, loosening, order) ||
        (arrangement && arrangement_describe(arrangement, graph, loosening->stream_count));

    precedence_free(order);
    if (failed)
        return error_memory(rewrite->err);
    if (graph->relocations.count && !rewrite->setting->vetted)
        warnings_add(rewrite->warnings,
                     "temporaries that shared memory got %s of their own; that is unverified until "
                     "a replay with real kernels has tried it",
                     size_show(graph->relocated_bytes).text);
    if (trace_hides_order(graph->trace))
        warnings_add(rewrite->warnings,
                     "the trace lacks some of the program's order, such as that of host functions "
                     "or memory values: make sure that the new streams keep it");
    return conflicts_check(loosening, rewrite);
}

/* Whether the footprints know all that went to the new streams. */
static bool pieces_are_known(const struct loosening *loosening, const struct graph *graph)
{
    array_each (command, &graph->commands) {
        if (command->kind != COMMAND_LAUNCH || command->stream < loosening->stream_count)
            continue;

        uint32_t deed = loosening->stretches.likes[command->subject];

        if (deed == NONE || graph->trace->capture->deeds.items[deed].kind == DEED_OPAQUE)
            return false;
    }
    return true;
}

static void trust_warn(struct rewrite *rewrite)
{
    warnings_add(rewrite->warnings,
                 "--independent is taken on trust: if its pieces share data or a library's "
                 "workspace, the changed program has a race");
}

int independent_prove(struct rewrite *rewrite, const struct change *change)
{
    if (!trace_has_footprints(rewrite->trace)) {
        trust_warn(rewrite);
        return independent_apply(rewrite, change);
    }

    struct loosening loosening = {0};
    int rc = loosening_begin(&loosening, rewrite) || independent_apply(rewrite, change)
                 ? -1
                 : loosening_finish(&loosening, rewrite);

    if (!rc && !pieces_are_known(&loosening, rewrite->graph))
        trust_warn(rewrite);
    loosening_free(&loosening);
    return rc < 0 ? -1 : 0;
}
