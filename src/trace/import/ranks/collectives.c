#include "trace/import/ranks/collectives.h"

#include <stdio.h>

#include "base/number.h"
#include "base/text.h"
#include "trace/import/ranks/series.h"

/* Starts the name of a group that was guessed. */
#define UNNAMED "unnamed "

enum {
    /* How far apart the ops of one collective may lie, as clocks are aligned only so well. */
    MEETING_SLACK_NS = 200000
};

static int stream_compare(const void *left, const void *right, void *streams)
{
    const struct stream *a = (const struct stream *)streams + *(const uint32_t *)left;
    const struct stream *b = (const struct stream *)streams + *(const uint32_t *)right;

    if (a->device != b->device)
        return COMPARE(a->device, b->device);
    return a->id != b->id ? COMPARE(a->id, b->id) : COMPARE(a, b);
}

/* PyTorch gives each communicator a stream, and ranks make their streams in the same order. So the
 * STREAMS of a device are numbered by id. Sets GROUPS, by stream, to a collective of each. */
static int streams_number(struct trace *trace, index_array *streams, uint32_t *groups)
{
    uint32_t device = NONE, number = 0;

    qsort_r(streams->items, streams->count, sizeof(uint32_t), stream_compare, trace->streams.items);
    array_each (stream, streams) {
        char name[32];

        number = trace->streams.items[*stream].device == device ? number + 1 : 0;
        device = trace->streams.items[*stream].device;
        snprintf(name, sizeof name, UNNAMED "%u", number);

        struct collective collective = {.group = names_add(&trace->names, name)};

        groups[*stream] = trace->collectives.count;
        if (collective.group == NONE || array_push(&trace->collectives, collective))
            return -1;
    }
    return 0;
}

int collectives_group(struct trace *trace)
{
    uint32_t *groups = indexes_new(trace->streams.count);
    index_array streams = {0};
    int rc = groups ? 0 : -1;

    array_each (op, &trace->ops) {
        if (!rc && op->collective == NONE && groups[op->stream] == NONE &&
            op_is_collective(trace, op)) {
            groups[op->stream] = 0;
            rc = array_push(&streams, op->stream);
        }
    }
    if (!rc && streams.count)
        rc = streams_number(trace, &streams, groups);
    array_each (op, &trace->ops)
        if (!rc && op->collective == NONE && groups[op->stream] != NONE &&
            op_is_collective(trace, op))
            op->collective = groups[op->stream];
    array_free(&streams);
    free(groups);
    return rc;
}

/* Whether SERIES has an op at PLACE of the group's longest. */
static bool series_reaches(const struct series *series, int64_t place)
{
    return place >= series->slide && place - series->slide < series->count;
}

/* Makes the collective at PLACE of those ops that ran together with that of the first series that
 * reaches it. Each other op becomes a collective alone. Returns how many were alone, or -1. */
static int64_t collective_make(struct trace *trace, const struct lineup *lineup,
                               const struct series *group, uint32_t size, int64_t place,
                               struct collective collective)
{
    bool pairwise = group_is_pairwise(lineup, group, size);
    int64_t start_ns = INT64_MIN, end_ns = INT64_MAX, ops = 0, joined = 0;
    uint32_t shared = trace->collectives.count;

    for (const struct series *series = group; series < group + size; series++) {
        if (!series_reaches(series, place))
            continue;

        struct op *op = &trace->ops.items[series->members[place - series->slide].op];
        bool meets = !pairwise && op->start_ns - MEETING_SLACK_NS <= end_ns &&
                     op->end_ns + MEETING_SLACK_NS >= start_ns;

        op->collective = meets ? shared : trace->collectives.count;
        if (op->collective == trace->collectives.count &&
            array_push(&trace->collectives, collective))
            return -1;
        if (meets) {
            start_ns = MAX(start_ns, op->start_ns);
            end_ns = MIN(end_ns, op->end_ns);
        }
        joined += meets;
        ops++;
    }
    return joined > 1 ? ops - joined : ops;
}

static int group_match(struct trace *trace, const struct lineup *lineup, const struct series *group,
                       uint32_t size, struct flaws *flaws)
{
    struct collective collective = {.group = group->members->group};
    bool guessed = text_starts(trace_name(trace, collective.group), UNNAMED);
    int64_t first = 0, end = 0;

    for (uint32_t i = 0; i < size; i++) {
        first = MIN(first, group[i].slide);
        end = MAX(end, (int64_t)group[i].slide + group[i].count);
    }
    for (int64_t place = first; place < end; place++, collective.sequence++) {
        int64_t alone = collective_make(trace, lineup, group, size, place, collective);

        if (alone < 0)
            return -1;
        if (flaws && size > 1) {
            flaws->counts[FLAW_UNMATCHED_COLLECTIVE] += alone;
            flaws->counts[FLAW_GUESSED_GROUP] += guessed;
        }
    }
    return 0;
}

int collectives_match(struct trace *trace, struct flaws *flaws)
{
    struct lineup lineup = {0};
    int rc = collectives_group(trace) ? -1 : lineup_start(&lineup, trace, true);

    if (!rc)
        trace->collectives.count = 0;
    for (uint32_t first = 0, size; !rc && first < lineup.series.count; first += size) {
        size = group_size(&lineup, first);
        rc = group_match(trace, &lineup, &lineup.series.items[first], size, flaws);
    }
    lineup_free(&lineup);
    return rc;
}
