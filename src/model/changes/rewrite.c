#include "model/changes/rewrite.h"

#include "base/number.h"
#include "base/stats.h"
#include "base/time.h"

/* An added call costs its program what the launches beside it cost between calls: nothing in C, and
 * microseconds in Python. Longer gaps than this are other work. */
#define CALL_GAP_LIMIT_NS (8 * NS_PER_US)

enum {
    GAP_SAMPLES = 4096
};

int rewrite_select(struct selection *selection, const struct rewrite *rewrite,
                   const struct change *change, bool as_calls)
{
    return (as_calls ? selection_find_calls : selection_find)(selection, rewrite->trace,
                                                              change->selector, rewrite->err);
}

const struct gpu_profile *rewrite_gpu(const struct rewrite *rewrite, uint32_t stream)
{
    const struct graph *graph = rewrite->graph;
    uint32_t gpu = graph->devices.items[graph->streams.items[stream].device].gpu;

    return &rewrite->model->gpus[graph_recorded_gpu(graph, gpu)];
}

int rewrite_commit(struct rewrite *rewrite, command_array *commands, int rc)
{
    if (rc) {
        array_free(commands);
        return error_memory(rewrite->err);
    }
    array_free(&rewrite->graph->commands);
    rewrite->graph->commands = *commands;
    return 0;
}

int64_t rewrite_call_gap_ns(const struct rewrite *rewrite, const uint32_t *marks)
{
    const command_array *commands = &rewrite->graph->commands;
    int64_t gaps_ns[GAP_SAMPLES];
    size_t count = 0;

    /* A graph would take the gaps away again, and count them as the program's own host work. */
    if (setting_find(rewrite->setting, CHANGE_GRAPH))
        return 0;
    for (uint32_t i = commands->count; i-- && count < GAP_SAMPLES;)
        if (marks[i] != NONE && commands->items[i].kind == COMMAND_LAUNCH &&
            !(commands->items[i].flags & COMMAND_IMPLICIT))
            gaps_ns[count++] = commands->items[i].gap_ns;

    int64_t median_ns = times_median(gaps_ns, count);

    return MIN(median_ns, CALL_GAP_LIMIT_NS);
}

struct command command_added(const struct rewrite *rewrite, const struct command *beside,
                             enum command_kind kind, uint32_t stream, uint32_t event,
                             int64_t gap_ns, bool in_graph)
{
    const struct gpu_profile *gpu = rewrite_gpu(rewrite, stream);
    struct command added = command_implicit(beside, kind, stream, event);

    if (!in_graph) {
        added.flags = 0;
        added.gap_ns = gap_ns;
        added.cost_ns = kind == COMMAND_RECORD ? gpu->record_ns : gpu->stream_wait_ns;
    }
    added.flags |= COMMAND_ADDED;
    return added;
}
