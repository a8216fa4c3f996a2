/* Turns what a trace holds into settings to try. */
#include "model/advice/ideas.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/number.h"
#include "trace/capture/capture.h"

enum {
    TOP_KERNELS = 3,
    TOP_WAITS = 4,
    TOP_BRANCHES = 2,
};

struct search {
    struct advice *advice;
    const struct model *model;
    const struct trace *trace;
    struct error *err;
};

static int idea_add(struct search *search, enum idea_kind kind, uint32_t name, uint32_t range,
                    uint32_t count)
{
    struct idea idea = {.kind = kind, .name = name, .range = range, .count = count};

    return array_push(&search->advice->ideas, idea) ? error_memory(search->err) : 0;
}

static struct setting *latest_setting(struct search *search)
{
    return &search->advice->ideas.items[search->advice->ideas.count - 1].setting;
}

/* Adds a change to the latest idea. */
__attribute__((format(printf, 3, 4))) static int
change_add(struct search *search, enum change_kind kind, const char *format, ...)
{
    va_list args;
    char *argument;

    va_start(args, format);
    int size = vasprintf(&argument, format, args);
    va_end(args);
    if (size < 0)
        return error_memory(search->err);

    int rc = setting_add(latest_setting(search), kind, argument, search->err);

    free(argument);
    return rc;
}

static int suspect_compare(const void *left, const void *right)
{
    const struct suspect *a = left, *b = right;

    if (a->time_ns != b->time_ns)
        return COMPARE(b->time_ns, a->time_ns);
    return a->name != b->name ? COMPARE(a->name, b->name) : COMPARE(a->range, b->range);
}

/* Sorts SUSPECTS, and returns how many of them to follow up. */
static uint32_t suspects_rank(suspect_array *suspects, uint32_t limit)
{
    array_sort(suspects, suspect_compare);
    return MIN(suspects->count, limit);
}

static int graph_propose(struct search *search)
{
    array_each (call, &search->trace->calls)
        if (call->role == CALL_LAUNCH && step_matters(search->trace, call->step))
            return idea_add(search, IDEA_GRAPH, NONE, NONE, 0) ||
                   setting_add(latest_setting(search), CHANGE_GRAPH, NULL, search->err);
    return 0;
}

/* Tries 2, 4 and so on streams, up to MOST, for the ranges that INDEPENDENT names. */
static int spread_propose(struct search *search, const struct setting *independent, uint32_t range,
                          uint32_t most)
{
    for (uint32_t doubled = 2; doubled < 2 * most; doubled *= 2) {
        uint32_t streams = MIN(doubled, most);

        if (idea_add(search, IDEA_MORE_STREAMS, NONE, range, streams))
            return -1;
        array_each (change, &independent->changes)
            if (change_add(search, CHANGE_INDEPENDENT, "%s", change->selector))
                return -1;
        if (change_add(search, CHANGE_STREAMS, "%u", streams))
            return -1;
    }
    return 0;
}

static int branch_propose(struct search *search, const struct suspect *branch)
{
    char *pattern = pattern_for_name(search->trace, branch->range, NULL);
    struct change change = {.kind = CHANGE_INDEPENDENT};

    if (!pattern || asprintf(&change.selector, "range:%s", pattern) < 0) {
        free(pattern);
        return error_memory(search->err);
    }

    int rc = spread_propose(search, &(struct setting){.changes = {&change, 1, 1}}, branch->range,
                            MIN(branch->count, DEFAULT_QUEUES));

    free(change.selector);
    free(pattern);
    return rc;
}

static int branches_propose(struct search *search, const struct setting *independent)
{
    suspect_array branches = {0};

    if (independent->changes.count)
        return spread_propose(search, independent, NONE, DEFAULT_QUEUES);
    if (trace_has_footprints(search->trace))
        return 0;

    int rc = suspects_of_branches(&branches, search->trace) ? error_memory(search->err) : 0;
    uint32_t count = suspects_rank(&branches, TOP_BRANCHES);

    for (uint32_t i = 0; !rc && i < count; i++)
        rc = branch_propose(search, &branches.items[i]);
    array_free(&branches);
    return rc;
}

/* Finds the most streams that work on one device, and whether any have to share a queue. */
static int streams_count(const struct trace *trace, uint32_t *most, bool *crowded)
{
    bool *used = zeroed_new(trace->streams.count, sizeof *used);
    uint32_t *counts = zeroed_new(trace->devices.count, sizeof *counts);
    int rc = used && counts ? 0 : -1;

    array_each (op, &trace->ops) {
        if (rc || used[op->stream] || op->flags & OP_MIGRATION)
            continue;

        const struct device *device = trace_stream_device(trace, op->stream);
        uint32_t queues = process_queues(&trace->processes.items[device->process]);
        uint32_t count = ++counts[array_index(&trace->devices, device)];

        used[op->stream] = true;
        *most = MAX(*most, count);
        *crowded |= queues < MOST_QUEUES && count > queues;
    }
    free(used);
    free(counts);
    return rc;
}

static int count_propose(struct search *search, enum idea_kind idea, enum change_kind change,
                         uint32_t count)
{
    return idea_add(search, idea, NONE, NONE, count) || change_add(search, change, "%u", count);
}

static int streams_propose(struct search *search)
{
    uint32_t streams = 0;
    bool crowded = false;

    if (streams_count(search->trace, &streams, &crowded))
        return error_memory(search->err);
    /* Beside the streams that there are, 1, 3 and 7 more. */
    for (uint32_t lanes = 2; lanes <= DEFAULT_QUEUES && trace_has_footprints(search->trace);
         lanes *= 2)
        if (count_propose(search, IDEA_SPREAD, CHANGE_STREAMS, streams + lanes - 1))
            return -1;
    return (streams >= 2 && count_propose(search, IDEA_FEWER_STREAMS, CHANGE_STREAMS, 1)) ||
           (streams >= 4 &&
            count_propose(search, IDEA_FEWER_STREAMS, CHANGE_STREAMS, streams / 2)) ||
           (crowded && count_propose(search, IDEA_QUEUES, CHANGE_QUEUES, MOST_QUEUES));
}

static int wait_propose(struct search *search, const struct suspect *wait)
{
    bool placed = wait->range != NONE;
    char *call = pattern_for_name(search->trace, wait->name, NULL);
    char *range = pattern_for_name(search->trace, placed ? wait->range : 0, NULL);
    int rc = call && range ? idea_add(search, IDEA_DROP_SYNC, wait->name, wait->range, 0)
                           : error_memory(search->err);

    if (!rc)
        rc = change_add(search, CHANGE_DROP_SYNC, "call:%s%s%s", call, placed ? "&range:" : "",
                        range);
    free(call);
    free(range);
    return rc;
}

static int waits_propose(struct search *search)
{
    suspect_array waits = {0};
    int rc = suspects_of_waits(&waits, search->trace) ? error_memory(search->err) : 0;
    uint32_t count = suspects_rank(&waits, TOP_WAITS);

    for (uint32_t i = 0; !rc && i < count; i++)
        rc = wait_propose(search, &waits.items[i]);
    /* Where one wait goes, the host often stops at the next. */
    if (!rc && waits.count > 1)
        rc = idea_add(search, IDEA_DROP_SYNC, NONE, NONE, 0) ||
             change_add(search, CHANGE_DROP_SYNC, "call:*");
    array_free(&waits);
    return rc;
}

static int pin_propose(struct search *search)
{
    array_each (op, &search->trace->ops)
        if (op->kind == OP_COPY && search->trace->shapes.items[op->shape].flags & SHAPE_PAGEABLE)
            return idea_add(search, IDEA_PIN, NONE, NONE, 0) ||
                   change_add(search, CHANGE_PIN, "kernel:*");
    return 0;
}

static int host_propose(struct search *search)
{
    return search->trace->calls.count && (idea_add(search, IDEA_FASTER_HOST, NONE, NONE, 0) ||
                                          change_add(search, CHANGE_SCALE, "host=0.5"));
}

static int kernel_propose(struct search *search, uint32_t name, const bool *op_names)
{
    char *pattern = pattern_for_name(search->trace, name, op_names);
    int rc =
        pattern ? idea_add(search, IDEA_FASTER_KERNEL, name, NONE, 0) : error_memory(search->err);

    if (!rc)
        rc = change_add(search, CHANGE_SCALE, "kernel:%s=0.5", pattern);
    free(pattern);
    return rc;
}

static int kernels_propose(struct search *search)
{
    bool *op_names = zeroed_new(names_count(&search->trace->names), sizeof *op_names);
    suspect_array kernels = {0};
    int rc =
        !op_names || suspects_of_kernels(&kernels, search->model) ? error_memory(search->err) : 0;
    uint32_t count = suspects_rank(&kernels, TOP_KERNELS);

    for (uint32_t i = 0; !rc && i < search->trace->ops.count; i++)
        op_names[search->trace->ops.items[i].name] = true;
    for (uint32_t i = 0; !rc && i < count; i++)
        rc = kernel_propose(search, kernels.items[i].name, op_names);
    array_free(&kernels);
    free(op_names);
    return rc;
}

int ideas_collect(struct advice *advice, const struct model *model,
                  const struct setting *independent, struct error *err)
{
    struct search search = {advice, model, model->trace, err};
    bool failed = graph_propose(&search) || branches_propose(&search, independent) ||
                  streams_propose(&search) || waits_propose(&search) || pin_propose(&search) ||
                  host_propose(&search) || kernels_propose(&search);

    return failed ? -1 : 0;
}
