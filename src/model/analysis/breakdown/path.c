/* The critical path within the scope's time: by part, op, call and range. */
#include "base/number.h"
#include "model/analysis/breakdown/parts.h"

const char *const part_names[PARTS] = {"compute",      "copy",      "communication",
                                       "gpu_latency",  "host_work", "host_calls",
                                       "host_latency", "unknown",   "other_ranks"};

static enum path_part part_of(const struct breakdown *breakdown,
                              const struct explanation *explanation,
                              const struct path_segment *segment)
{
    const struct trace *trace = breakdown->trace;
    uint32_t process = segment->op != NONE
                           ? op_process(trace, &trace->ops.items[segment->op])
                           : trace->threads.items[trace->calls.items[segment->call].thread].process;

    if (!breakdown->scope.processes[process])
        return PART_OTHER_RANKS;
    if (segment->kind == SEGMENT_OP)
        return (enum path_part)op_work(&trace->ops.items[segment->op]);
    if (segment->kind == SEGMENT_UNPROFILED)
        return PART_UNKNOWN;
    if (segment->kind != SEGMENT_LATENCY)
        return segment->kind == SEGMENT_CALL ? PART_HOST_CALLS : PART_HOST_WORK;
    if (segment->call != NONE || explanation->ops[segment->op].cause == CAUSE_HOST)
        return PART_HOST_LATENCY;
    return explanation->ops[segment->op].cause == CAUSE_UNKNOWN ? PART_UNKNOWN : PART_GPU_LATENCY;
}

/* The label of the innermost range at TIME_NS of the thread of CALL, or else of its owner. */
static uint32_t label_at(struct range_cursor *cursor, const struct call *call, int64_t time_ns,
                         int64_t *until_ns)
{
    uint32_t range = range_cursor_at(cursor, call->thread, time_ns, until_ns);

    if (range == NONE)
        range = range_cursor_at(cursor, call->owner, time_ns, until_ns);
    return range == NONE ? 0 : cursor->ranges->labels[range];
}

/* Host work is shared among the ranges that were open meanwhile, which may hold no call. All else
 * goes to the range of its call. */
static void ranges_charge(struct breakdown *breakdown, struct range_cursor *cursor,
                          const struct path_segment *segment, int64_t time_ns)
{
    const struct trace *trace = breakdown->trace;
    struct named_total *tallies = breakdown->path_ranges.items;
    uint32_t index = segment->call != NONE ? segment->call : trace->ops.items[segment->op].call;

    if (index == NONE) {
        tallies[0].time_ns += time_ns;
        return;
    }

    const struct call *call = &trace->calls.items[index];

    if (segment->kind != SEGMENT_GAP) {
        tallies[label_at(cursor, call, call->start_ns, NULL)].time_ns += time_ns;
        return;
    }
    for (int64_t from_ns = segment->start_ns, until_ns; from_ns < segment->end_ns;
         from_ns = until_ns) {
        until_ns = segment->end_ns;

        uint32_t label = label_at(cursor, call, from_ns, &until_ns);

        tallies[label].time_ns += timeset_within(&breakdown->scope.time, from_ns, until_ns);
    }
}

struct path_tally {
    struct breakdown *breakdown;
    struct range_cursor cursor; /* its ranges are NULL if only the parts are wanted */
};

static void segment_tally(void *context, const struct explanation *explanation,
                          const struct path_segment *segment)
{
    struct path_tally *path = context;
    struct breakdown *breakdown = path->breakdown;
    const struct trace *trace = breakdown->trace;
    int64_t time_ns =
        scope_within(&breakdown->scope, &breakdown->scope.time, segment->start_ns, segment->end_ns);
    enum path_part part = part_of(breakdown, explanation, segment);
    struct named_total *tally = NULL;

    breakdown->path_ns[part] += time_ns;
    if (!time_ns || part == PART_OTHER_RANKS || segment->kind == SEGMENT_UNPROFILED ||
        !path->cursor.ranges)
        return;
    ranges_charge(breakdown, &path->cursor, segment, time_ns);
    if (segment->kind == SEGMENT_OP)
        tally = &breakdown->path_ops[part].items[trace->ops.items[segment->op].name];
    else if (segment->kind == SEGMENT_CALL)
        tally = &breakdown->path_calls.items[trace->calls.items[segment->call].name];
    if (tally) {
        tally->count++;
        tally->time_ns += time_ns;
    }
}

struct explanation *path_measure(struct breakdown *breakdown, const struct model *model,
                                 const struct ranges *ranges, struct error *err)
{
    const struct trace *trace = breakdown->trace;
    struct path_tally path = {breakdown, range_cursor_new(ranges)};

    for (int work = 0; work < WORKS; work++)
        tallies_open(&breakdown->path_ops[work], &trace->names);
    tallies_open(&breakdown->path_calls, &trace->names);
    tallies_open(&breakdown->path_ranges, &breakdown->labels);

    struct explanation *explanation = explanation_walk(model, trace, segment_tally, &path, err);

    for (int work = 0; work < WORKS; work++)
        tallies_close(&breakdown->path_ops[work]);
    tallies_close(&breakdown->path_calls);
    tallies_close(&breakdown->path_ranges);
    return explanation;
}
