#include "model/analysis/advise/ideas.h"

#include <string.h>

#include "base/number.h"
#include "base/text.h"
#include "model/analysis/advise/hotspots.h"
#include "model/analysis/advise/pattern.h"
#include "model/analysis/advise/site_hotspots.h"
#include "model/graph/collectives.h"
#include "model/graph/steps/steps.h"
#include "trace/capture/capture.h"
#include "trace/paths.h"

/* The most that taking a batch from a DataLoader's worker was seen to cost: the main thread fetches
 * a file descriptor for each tensor, and then maps, faults in and unmaps its pages. */
#define HANDOVER_NS 2e6
#define HANDOVER_NS_PER_BYTE 0.7

enum {
    TOP_KERNELS = 3,
    TOP_COPIES = 2,
    TOP_HOST_RANGES = 3,
    TOP_WAITS = 4,
    TOP_HOST_SITES = 2,
    TOP_FUSIONS = 2,
    TOP_BRANCHES = 2,
};

/* Returns the new idea's setting, which is valid until the next idea is added. */
static struct setting *idea_add(struct advice *advice, enum idea_kind kind, uint32_t name,
                                uint32_t range, uint32_t count)
{
    array_push(
        &advice->ideas,
        (struct idea){.kind = kind, .name = name, .range = range, .count = count, .site = NO_SITE});
    return &advice->ideas.items[advice->ideas.count - 1].setting;
}

/* Says of the latest idea that SHARE of what it changes is at SITE. */
static void idea_locate(struct advice *advice, struct site site, double share)
{
    struct idea *idea = &advice->ideas.items[advice->ideas.count - 1];

    idea->site = site;
    idea->site_share = site.frame == NONE && site.operation == NONE ? 0 : (float)share;
}

/* The same for the ops that are called NAME, or with NONE for the pageable copies. */
static void idea_locate_ops(struct advice *advice, const struct trace *trace,
                            const struct site *sites, uint32_t name)
{
    double share;
    struct site site = main_site_of_ops(trace, sites, name, &share);

    idea_locate(advice, site, share);
}

/* The change must be well formed. Patterns escape whatever the syntax would act on. */
__attribute__((format(printf, 3, 4))) static void
change_add(struct setting *setting, enum change_kind kind, const char *format, ...)
{
    struct error err = {0};
    va_list args;

    va_start(args, format);
    char *argument = text_vformat(format, args);
    va_end(args);
    setting_add(setting, kind, argument, &err);
    assert(!err.status);
    free(argument);
}

void changes_copy(struct setting *setting, const struct setting *from)
{
    array_each (change, &from->changes) {
        change_add(setting, change->kind, "%s%s%s", change->selector ?: "",
                   change->selector && change->value ? "=" : "", change->value ?: "");
        setting->changes.items[setting->changes.count - 1].leftover_ns = change->leftover_ns;
    }
}

/* The pattern for the group of RANGE, for the caller to free; "" for NONE. */
static char *group_pattern(const struct trace *trace, const struct range_group *groups,
                           uint32_t range)
{
    return range == NONE ? text_copy("") : pattern_for_range(trace, range, groups[range].numbered);
}

/* Capturing a graph costs more than launching its work once, so it takes a loop. */
static bool step_is_of_loop(const struct trace *trace, uint32_t step)
{
    return step != NONE && step_matters(trace, step) &&
           strcmp(trace_name(trace, trace->steps.items[step].name), WHOLE_STEP_NAME) != 0;
}

static void graph_propose(struct advice *advice, const struct trace *trace)
{
    array_each (call, &trace->calls) {
        if (call->role == CALL_LAUNCH && step_is_of_loop(trace, call->step)) {
            change_add(idea_add(advice, IDEA_GRAPH, NONE, NONE, 0), CHANGE_GRAPH, "%s", "");
            return;
        }
    }
}

/* Tries 2, 4 and so on streams, up to MOST, for the ranges that INDEPENDENT names. */
static void spread_propose(struct advice *advice, const struct setting *independent, uint32_t range,
                           uint32_t most)
{
    for (uint32_t doubled = 2; doubled < 2 * most; doubled *= 2) {
        uint32_t streams = MIN(doubled, most);
        struct setting *setting = idea_add(advice, IDEA_MORE_STREAMS, NONE, range, streams);

        changes_copy(setting, independent);
        change_add(setting, CHANGE_STREAMS, "%u", streams);
    }
}

/* Guesses that ranges which repeat back to back are independent. */
static void branches_propose(struct advice *advice, const struct trace *trace,
                             const struct range_group *groups)
{
    hotspot_array branches = hotspots_of_branches(trace, groups);

    for (uint32_t i = 0; i < MIN(branches.count, TOP_BRANCHES); i++) {
        const struct hotspot *branch = &branches.items[i];
        char *pattern = group_pattern(trace, groups, branch->range);
        struct setting independent = {0};

        change_add(&independent, CHANGE_INDEPENDENT, "range:%s", pattern);
        spread_propose(advice, &independent, branch->range, MIN(branch->count, DEFAULT_QUEUES));
        setting_free(&independent);
        free(pattern);
    }
    array_free(&branches);
}

/* Returns the most streams that work on one device, and notes whether any have to share a queue. */
static uint32_t streams_count(const struct trace *trace, bool *share_queues)
{
    bool *used = zeroed_new(trace->streams.count, sizeof *used);
    uint32_t *counts = zeroed_new(trace->devices.count, sizeof *counts), most = 0;

    array_each (op, &trace->ops) {
        if (used[op->stream] || op->flags & OP_MIGRATION)
            continue;

        const struct device *device = trace_stream_device(trace, op->stream);
        uint32_t queues = process_queues(&trace->processes.items[device->process]);
        uint32_t count = ++counts[array_index(&trace->devices, device)];

        used[op->stream] = true;
        most = MAX(most, count);
        *share_queues |= queues < MOST_QUEUES && count > queues;
    }
    free(used);
    free(counts);
    return most;
}

static void count_propose(struct advice *advice, enum idea_kind idea, enum change_kind kind,
                          uint32_t count)
{
    if (count <= change_types[kind].high)
        change_add(idea_add(advice, idea, NONE, NONE, count), kind, "%u", count);
}

static void streams_propose(struct advice *advice, const struct trace *trace)
{
    bool share_queues = false;
    uint32_t streams = streams_count(trace, &share_queues);

    for (uint32_t more = 1; more < DEFAULT_QUEUES && trace_has_footprints(trace); more += more + 1)
        count_propose(advice, IDEA_SPREAD, CHANGE_STREAMS, streams + more);
    if (streams >= 2)
        count_propose(advice, IDEA_FEWER_STREAMS, CHANGE_STREAMS, 1);
    if (streams >= 4)
        count_propose(advice, IDEA_FEWER_STREAMS, CHANGE_STREAMS, streams / 2);
    if (share_queues)
        count_propose(advice, IDEA_QUEUES, CHANGE_QUEUES, MOST_QUEUES);
}

static void waits_propose(struct advice *advice, const struct trace *trace,
                          const struct range_group *groups, const struct site *sites)
{
    hotspot_array waits = hotspots_of_waits(trace, groups, sites);

    for (uint32_t i = 0; i < MIN(waits.count, TOP_WAITS); i++) {
        const struct hotspot *wait = &waits.items[i];
        bool in_range = wait->range != NONE;
        char *call =
            wait->name == NONE ? text_copy("*") : pattern_for_name(trace, wait->name, NULL);
        char *lines = terms_for_site(trace, wait->site);
        char *range = group_pattern(trace, groups, wait->range);

        change_add(idea_add(advice, IDEA_DROP_SYNC, wait->name, wait->range, 0), CHANGE_DROP_SYNC,
                   "call:%s%s%s%s", call, lines, in_range ? "&range:" : "", range);
        idea_locate(advice, wait->site, 1);
        free(lines);
        free(call);
        free(range);
    }
    /* Where one wait goes, the host often stops at the next. */
    if (waits.count > 1)
        change_add(idea_add(advice, IDEA_DROP_SYNC, NONE, NONE, 0), CHANGE_DROP_SYNC, "call:*");
    array_free(&waits);
}

static void pin_propose(struct advice *advice, const struct trace *trace, const struct site *sites)
{
    array_each (op, &trace->ops) {
        if (op->kind == OP_COPY && trace->shapes.items[op->shape].flags & SHAPE_PAGEABLE &&
            step_matters(trace, op->step)) {
            change_add(idea_add(advice, IDEA_PIN, NONE, NONE, 0), CHANGE_PIN, "kernel:*");
            idea_locate_ops(advice, trace, sites, NONE);
            return;
        }
    }
}

static void host_propose(struct advice *advice, const struct trace *trace,
                         const struct range_group *groups)
{
    hotspot_array ranges = hotspots_of_host(trace, groups);

    if (trace->calls.count)
        change_add(idea_add(advice, IDEA_FASTER_HOST, NONE, NONE, 0), CHANGE_SCALE, "host=0.5");
    for (uint32_t i = 0; i < MIN(ranges.count, TOP_HOST_RANGES); i++) {
        char *pattern = group_pattern(trace, groups, ranges.items[i].range);

        change_add(idea_add(advice, IDEA_FASTER_RANGE, NONE, ranges.items[i].range, 0),
                   CHANGE_SCALE, "host&range:%s=0.5", pattern);
        free(pattern);
    }
    array_free(&ranges);
}

/* A batch is taken to be all that a step uploads. */
static int64_t batch_handover_ns(const struct trace *trace)
{
    double bytes = 0, steps = 0;

    for (uint32_t i = 0; i < trace->steps.count; i++)
        steps += step_matters(trace, i) ? step_weight(trace, i) : 0;
    array_each (op, &trace->ops)
        if (trace->shapes.items[op->shape].direction == DIRECTION_HTOD &&
            step_matters(trace, op->step))
            bytes +=
                (double)MAX(trace->shapes.items[op->shape].bytes, 0) * step_weight(trace, op->step);
    return (int64_t)MIN(HANDOVER_NS + HANDOVER_NS_PER_BYTE * bytes / MAX(steps, 1),
                        (double)TRACE_TIME_LIMIT_NS);
}

static void host_sites_propose(struct advice *advice, const struct trace *trace,
                               const struct site *sites)
{
    struct site_table loader = {0}, others = {0};

    long_gaps_by_site(&loader, &others, trace, sites);
    if (loader.rows.count) {
        struct setting *setting = idea_add(advice, IDEA_LOAD_AHEAD, NONE, NONE, 0);

        change_add(setting, CHANGE_SCALE, "host&at:" DATA_LOADER_FILE "=0");
        setting->changes.items->leftover_ns = batch_handover_ns(trace);
        idea_locate(advice, loader.rows.items->site, 1);
    }
    for (uint32_t i = 0; i < MIN(others.rows.count, TOP_HOST_SITES); i++) {
        if (loader.rows.count &&
            !memcmp(&others.rows.items[i].site, &loader.rows.items->site, sizeof(struct site)))
            continue;

        char *lines = terms_for_site(trace, others.rows.items[i].site);

        change_add(idea_add(advice, IDEA_FASTER_SITE, NONE, NONE, 0), CHANGE_SCALE, "host%s=0.5",
                   lines);
        idea_locate(advice, others.rows.items[i].site, 1);
        free(lines);
    }
    site_table_free(&loader);
    site_table_free(&others);
}

static void fusions_propose(struct advice *advice, const struct trace *trace,
                            const struct site *sites)
{
    struct site_table functions = fusible_by_function(trace, sites);

    for (uint32_t i = 0; i < MIN(functions.rows.count, TOP_FUSIONS); i++) {
        struct site site = functions.rows.items[i].site;
        const struct stack_frame *frame = &trace->frames.items[site.frame];
        char *file = pattern_for_text(file_tail(trace, frame->file));
        char *function = pattern_for_name(trace, frame->function, NULL);

        change_add(idea_add(advice, IDEA_FUSE, frame->function, NONE, 0), CHANGE_FUSE,
                   "kernel:" ELEMENTWISE_KERNELS "&at:%s&func:%s", file, function);
        idea_locate(advice, site, 1);
        free(file);
        free(function);
    }
    site_table_free(&functions);
}

/* Tries halving each of the MOST costliest ops of KIND. */
static void ops_propose(struct advice *advice, const struct model *model, const struct site *sites,
                        enum op_kind kind, enum idea_kind idea, uint32_t most)
{
    const struct trace *trace = model->trace;
    bool *op_names = zeroed_new(names_count(&trace->names), sizeof *op_names);
    hotspot_array ops = hotspots_of_ops(model, kind);

    array_each (op, &trace->ops)
        op_names[op->name] = true;
    for (uint32_t i = 0; i < MIN(ops.count, most); i++) {
        uint32_t name = ops.items[i].name;
        char *pattern = pattern_for_name(trace, name, op_names);

        change_add(idea_add(advice, idea, name, NONE, 0), CHANGE_SCALE, "kernel:%s=0.5", pattern);
        idea_locate_ops(advice, trace, sites, name);
        free(pattern);
    }
    array_free(&ops);
    free(op_names);
}

static void communication_propose(struct advice *advice, const struct trace *trace)
{
    array_each (op, &trace->ops) {
        if (op_is_collective(op) && step_matters(trace, op->step)) {
            change_add(idea_add(advice, IDEA_FASTER_COMM, NONE, NONE, 0), CHANGE_NETWORK, "0.5");
            if (trace_is_job(trace))
                change_add(idea_add(advice, IDEA_BALANCE, NONE, NONE, 0), CHANGE_BALANCE, "%s", "");
            return;
        }
    }
}

static void own_stream_propose(struct advice *advice, const struct trace *trace)
{
    if (trace_has_footprints(trace) && trace->capture->collective_buffers.count)
        change_add(idea_add(advice, IDEA_OWN_STREAM, NONE, NONE, 0), CHANGE_OWN_STREAM, "comm");
}

void ideas_collect(struct advice *advice, const struct model *model,
                   const struct setting *independent)
{
    const struct trace *trace = model->trace;
    struct range_group *groups = range_groups_new(trace);
    struct site *sites = sites_find(trace);

    graph_propose(advice, trace);
    if (independent->changes.count)
        spread_propose(advice, independent, NONE, DEFAULT_QUEUES);
    else if (!trace_has_footprints(trace))
        branches_propose(advice, trace, groups);
    streams_propose(advice, trace);
    waits_propose(advice, trace, groups, sites);
    pin_propose(advice, trace, sites);
    host_propose(advice, trace, groups);
    host_sites_propose(advice, trace, sites);
    fusions_propose(advice, trace, sites);
    ops_propose(advice, model, sites, OP_KERNEL, IDEA_FASTER_KERNEL, TOP_KERNELS);
    ops_propose(advice, model, sites, OP_COPY, IDEA_FASTER_COPY, TOP_COPIES);
    communication_propose(advice, trace);
    own_stream_propose(advice, trace);
    array_each (idea, &advice->ideas)
        idea->numbered = idea->range != NONE && groups[idea->range].numbered;
    free(groups);
    free(sites);
}
