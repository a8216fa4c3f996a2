/* --streams N. With fewer streams than a device uses, its stream i goes to stream i mod N. With
 * more, spread/ fills the new ones as a capture's footprints allow, unless --independent has. */
#include "base/number.h"
#include "base/text.h"
#include "model/whatif/rewrite.h"
#include "model/whatif/spread/spread.h"
#include "trace/capture/capture.h"

struct streams_in_use {
    index_array *lists; /* for each device, its streams in order of their first op */
    uint32_t device_count;
    uint32_t used, most; /* on the busiest device: now, and now or as recorded */
};

/* Fills LISTS by where GRAPH runs each op or, if RECORDED, by where it ran. Returns the most
 * streams that any device has. */
static uint32_t streams_list(index_array *lists, const struct graph *graph, bool recorded)
{
    bool *listed = zeroed_new(graph->streams.count, sizeof *listed);
    uint32_t most = 0;

    for (uint32_t i = 0; i < graph->devices.count; i++)
        lists[i].count = 0;
    array_each (command, &graph->commands) {
        if (command_op(graph, command) == NONE)
            continue;

        const struct op *op = &graph->trace->ops.items[command_op(graph, command)];
        uint32_t stream = recorded ? op->stream : command->stream;
        index_array *list = &lists[graph->streams.items[stream].device];

        if (!listed[stream] && !(op->flags & OP_MIGRATION)) {
            listed[stream] = true;
            array_push(list, stream);
            most = MAX(most, list->count);
        }
    }
    free(listed);
    return most;
}

/* GRAPH is MODEL's or a change of it. */
static struct streams_in_use usage_find(const struct graph *graph, const struct model *model)
{
    struct streams_in_use usage = {.lists = zeroed_new(graph->devices.count, sizeof *usage.lists),
                                   .device_count = graph->devices.count};
    uint32_t recorded = streams_list(usage.lists, model->graph, true);

    usage.used = streams_list(usage.lists, graph, false);
    usage.most = MAX(recorded, usage.used);
    return usage;
}

static void usage_free(struct streams_in_use *usage)
{
    for (uint32_t i = 0; i < usage->device_count; i++)
        array_free(&usage->lists[i]);
    free(usage->lists);
}

bool setting_spreads(const struct setting *setting, const struct model *model)
{
    const struct change *change = setting_find(setting, CHANGE_STREAMS);

    if (!change || setting_find(setting, CHANGE_INDEPENDENT))
        return false;

    struct streams_in_use usage = usage_find(model->graph, model);

    usage_free(&usage);
    return change->number > usage.most;
}

static void streams_fold(struct rewrite *rewrite, uint32_t wanted,
                         const struct streams_in_use *usage)
{
    uint32_t *targets = identity_new(rewrite->graph->streams.count);

    for (const index_array *list = usage->lists; list < usage->lists + usage->device_count; list++)
        for (uint32_t i = 0; i < list->count; i++)
            targets[list->items[i]] = list->items[i % wanted];
    streams_move(rewrite, targets, targets);
    free(targets);
}

static int streams_add(struct rewrite *rewrite, uint32_t wanted, const struct streams_in_use *usage)
{
    const struct trace *trace = rewrite->trace;
    const struct capture *capture = trace->capture;

    if (trace->capture_damage)
        return capture_need(trace, rewrite->err);
    if (!trace_has_footprints(trace))
        return error_set(rewrite->err, STATUS_INPUT,
                         "the program used %u stream%s, and the trace does not say which of its "
                         "work could be spread over %u. Record it with `weir record --capture`; or "
                         "mark pieces that do not depend on each other with NVTX or "
                         "record_function ranges, and name them with --independent range:NAME",
                         usage->most, plural(usage->most), wanted);

    uint32_t device =
        trace->streams.items[trace->ops.items[capture->captured_ops.items->op].stream].device;
    uint32_t others = 0;

    for (uint32_t i = 0; i < usage->device_count; i++)
        others += i != device && usage->lists[i].count;
    if (others)
        warnings_add(rewrite->warnings,
                     "--streams %u adds streams only on the device that was captured", wanted);
    return spread_apply(rewrite, wanted - usage->lists[device].count);
}

int streams_apply(struct rewrite *rewrite, const struct change *change)
{
    if (setting_find(rewrite->setting, CHANGE_INDEPENDENT))
        return 0;

    uint32_t wanted = (uint32_t)change->number;
    struct streams_in_use usage = usage_find(rewrite->graph, rewrite->model);
    int rc = 0;

    if (wanted < usage.used)
        streams_fold(rewrite, wanted, &usage);
    else if (setting_spreads(rewrite->setting, rewrite->model))
        rc = streams_add(rewrite, wanted, &usage);
    else
        warnings_add(rewrite->warnings,
                     "--streams %u changes nothing: no device has more streams than that", wanted);
    usage_free(&usage);
    return rc;
}
