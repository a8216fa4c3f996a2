/* Applies a setting's changes in one fixed order, so that the order of options means nothing. */
#include "base/number.h"
#include "base/stats.h"
#include "base/time.h"
#include "model/changes/rewrite.h"
#include "trace/capture/capture.h"

/* An added call costs its program what the launches beside it cost between calls: nothing in C, and
 * microseconds in Python. Longer gaps than this are other work. */
#define CALL_GAP_LIMIT_NS (8 * NS_PER_US)

#define EVERY_SETTING CHANGE_KINDS

enum {
    GAP_SAMPLES = 4096
};

/* Times first, while commands are as recorded. Streams are spread before they get priorities, and
 * merged after. A graph captures the result of all that, and workers are copies of the whole. */
static const struct pass {
    enum change_kind kind; /* or EVERY_SETTING */
    bool once;             /* for all changes of its kind together */
    int (*apply)(struct rewrite *rewrite, const struct change *change);
} passes[] = {
    {CHANGE_PIN, false, pin_apply},
    {CHANGE_SCALE, false, scale_apply},
    {CHANGE_NO_PDL, false, no_pdl_apply},
    {CHANGE_DROP_SYNC, false, drop_sync_apply},
    {CHANGE_INDEPENDENT, true, independent_prove},
    {CHANGE_PRIORITY, false, priority_apply},
    {CHANGE_MERGE, false, merge_apply},
    {CHANGE_STREAMS, false, streams_apply},
    {CHANGE_DELAY, false, delay_apply},
    {EVERY_SETTING, true, glances_apply},
    {CHANGE_GRAPH, false, capture_apply},
    {CHANGE_QUEUES, false, queues_apply},
    {CHANGE_WORKERS, false, workers_apply},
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

uint32_t command_worker(const struct graph *graph, const struct command *command, uint32_t *workers)
{
    const struct call *call =
        command->call == NONE ? NULL : &graph->trace->calls.items[command->call];
    uint32_t *worker = &workers[command->thread];

    if (call && call->thread == command->thread)
        *worker = call_worker(call);
    return *worker == NONE ? command->thread : *worker;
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

static int combination_check(const struct setting *setting, struct error *err)
{
    bool has_workers = setting_find(setting, CHANGE_WORKERS);

    if (has_workers && !setting_find(setting, CHANGE_AS))
        return error_set(err, STATUS_INPUT,
                         "--workers needs --as threads, gil-threads (for Python) or processes");
    if (!has_workers && (setting_find(setting, CHANGE_AS) || setting_find(setting, CHANGE_DEVICES)))
        return error_set(err, STATUS_INPUT, "--as and --devices need --workers N");
    if (setting_find(setting, CHANGE_INDEPENDENT) && !setting_find(setting, CHANGE_STREAMS))
        return error_set(err, STATUS_INPUT,
                         "--independent needs --streams N, to say how far to spread the work");
    return setting_check_single(setting, err);
}

static int passes_run(struct rewrite *rewrite)
{
    const struct setting *setting = rewrite->setting;

    for (const struct pass *pass = passes; pass < passes + LENGTH(passes); pass++) {
        if (pass->kind == EVERY_SETTING && pass->apply(rewrite, NULL))
            return -1;
        array_each (change, &setting->changes) {
            if (change->kind != pass->kind ||
                (pass->once && change != setting_find(setting, pass->kind)))
                continue;
            if (pass->apply(rewrite, change)) {
                error_prefix(rewrite->err, "%s", change_option(change->kind));
                return -1;
            }
        }
    }
    if (setting->changes.count && graph_check(rewrite->graph, rewrite->err))
        return -1;
    if (setting_find(setting, CHANGE_MERGE) || setting_find(setting, CHANGE_STREAMS) ||
        setting_find(setting, CHANGE_GRAPH))
        return deadlock_check(rewrite);
    return 0;
}

static struct graph *graph_rewrite(const struct setting *setting, const struct model *model,
                                   struct arrangement *arrangement, struct warnings *warnings,
                                   struct error *err)
{
    struct rewrite rewrite = {setting, model, model->trace, NULL, warnings, err, NULL, arrangement};

    if (combination_check(setting, err) || !(rewrite.graph = graph_copy(model->graph, err)))
        return NULL;
    if (passes_run(&rewrite)) {
        graph_free(rewrite.graph);
        rewrite.graph = NULL;
    }
    free(rewrite.homes);
    return rewrite.graph;
}

struct graph *setting_apply(const struct setting *setting, const struct model *model,
                            struct warnings *warnings, struct error *err)
{
    return graph_rewrite(setting, model, NULL, warnings, err);
}

int arrangement_find(struct arrangement *arrangement, const struct setting *setting,
                     const struct model *model, struct error *err)
{
    if (!trace_has_footprints(model->trace) ||
        !(setting_find(setting, CHANGE_INDEPENDENT) || setting_spreads(setting, model)))
        return 0;

    struct graph *graph = graph_rewrite(setting, model, arrangement, NULL, err);
    int rc = graph ? 0 : -1;

    graph_free(graph);
    return rc;
}
