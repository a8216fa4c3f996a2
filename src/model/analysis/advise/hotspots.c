#include "model/analysis/advise/hotspots.h"

#include "base/number.h"
#include "model/graph/gaps.h"
#include "model/graph/ranges.h"

struct hotspot_table {
    hotspot_array hotspots;
    struct map places; /* (name, range, site) to its hotspot */
};

/* The hotspot for NAME, RANGE and the frames of SITE, valid until the next call. */
static struct hotspot *hotspot_at_site(struct hotspot_table *table, uint32_t name, uint32_t range,
                                       struct site site)
{
    uint64_t high = (uint64_t)name << 32 | range, low = (uint64_t)site.frame << 32 | site.library;
    uint32_t place = map_get(&table->places, high, low);

    if (place == NONE) {
        place = table->hotspots.count;
        array_push(&table->hotspots, (struct hotspot){.name = name, .range = range, .site = site});
        map_put(&table->places, high, low, place);
    }
    return &table->hotspots.items[place];
}

static struct hotspot *hotspot_at(struct hotspot_table *table, uint32_t name, uint32_t range)
{
    return hotspot_at_site(table, name, range, NO_SITE);
}

static int hotspot_compare(const void *left, const void *right)
{
    const struct hotspot *a = left, *b = right;

    if (a->time_ns != b->time_ns)
        return COMPARE(b->time_ns, a->time_ns);
    if (a->site.frame != b->site.frame)
        return COMPARE(a->site.frame, b->site.frame);
    return a->name != b->name ? COMPARE(a->name, b->name) : COMPARE(a->range, b->range);
}

static hotspot_array hotspots_finish(struct hotspot_table *table)
{
    map_free(&table->places);
    array_sort(&table->hotspots, hotspot_compare);
    return table->hotspots;
}

hotspot_array hotspots_of_ops(const struct model *model, enum op_kind kind)
{
    const struct trace *trace = model->trace;
    struct hotspot_table table = {0};

    /* A collective's time is mostly its wait for the other ranks. */
    array_each (task, &model->graph->tasks) {
        const struct op *op = &trace->ops.items[task->op];

        if (op->kind == kind && op->name && !op_communicates(op) && step_matters(trace, op->step))
            hotspot_at(&table, op->name, NONE)->time_ns +=
                (double)task->duration_ns * step_weight(trace, op->step);
    }
    return hotspots_finish(&table);
}

/* A trace's ranges, for asking where in the code a thread was. */
struct range_lookup {
    struct ranges ranges;
    struct names labels;
    uint32_t *places; /* for each range: the group of the innermost that tells, or NONE */
};

/* A range tells where in a step something is, unless it marks steps or has under LEAST instances.
 */
static void lookup_open(struct range_lookup *lookup, const struct trace *trace,
                        const struct range_group *groups, uint32_t least)
{
    *lookup = (struct range_lookup){.places = indexes_new(trace->annotations.count)};
    ranges_index(&lookup->ranges, &lookup->labels, trace);
    for (uint32_t i = 0; i < trace->annotations.count; i++) {
        const struct range_group *group = &groups[trace->annotations.items[i].name];
        uint32_t parent = lookup->ranges.parents[i];

        if (!group->marks_step && group->first && group->instances >= least)
            lookup->places[i] = group->first;
        else if (!group->marks_step && parent != NONE)
            lookup->places[i] = lookup->places[parent];
    }
}

static void lookup_close(struct range_lookup *lookup)
{
    ranges_free(&lookup->ranges);
    names_free(&lookup->labels);
    free(lookup->places);
}

/* Where the thread of CALL was at TIME_NS, or else its owner. UNTIL_NS is as for ranges_at(). */
static uint32_t place_at(const struct range_lookup *lookup, const struct call *call,
                         int64_t time_ns, int64_t *until_ns)
{
    const uint32_t threads[] = {call->thread, call->owner};

    for (size_t i = 0; i < LENGTH(threads); i++) {
        uint32_t range = ranges_at(&lookup->ranges, threads[i], time_ns, until_ns);

        if (range != NONE && lookup->places[range] != NONE)
            return lookup->places[range];
    }
    return NONE;
}

hotspot_array hotspots_of_host(const struct trace *trace, const struct range_group *groups)
{
    struct hotspot_table table = {0};
    struct gaps gaps = gaps_find(trace, PAUSES_LIKELY);
    struct range_lookup lookup;

    lookup_open(&lookup, trace, groups, 1);
    array_each (call, &trace->calls) {
        if (!step_matters(trace, call->step))
            continue;

        struct gap gap = gap_before(&gaps, call);

        for (int64_t from_ns = gap.start_ns, until_ns; from_ns < call->start_ns;
             from_ns = until_ns) {
            until_ns = call->start_ns;

            uint32_t place = place_at(&lookup, call, from_ns, &until_ns);
            int64_t work_ns = gap_work_ns(&gaps, &gap, from_ns, until_ns);

            if (place != NONE && work_ns)
                hotspot_at(&table, NONE, place)->time_ns +=
                    (double)work_ns * step_weight(trace, call->step);
        }
    }
    lookup_close(&lookup);
    gaps_free(&gaps);
    return hotspots_finish(&table);
}

static bool call_blocks(const struct call *call)
{
    return call_waits(call) || call->flags & (CALL_BLOCKS | CALL_DRAINS);
}

hotspot_array hotspots_of_waits(const struct trace *trace, const struct range_group *groups,
                                const struct site *sites)
{
    struct hotspot_table table = {0};
    struct range_lookup lookup;

    lookup_open(&lookup, trace, groups, 2);
    array_each (call, &trace->calls) {
        struct site site = site_line(trace, site_of(sites, call->stack));

        if (call->name && call_blocks(call) && step_matters(trace, call->step))
            hotspot_at_site(&table, site.frame == NONE ? call->name : NONE,
                            place_at(&lookup, call, call->start_ns, NULL), site)
                ->time_ns +=
                (double)(call->end_ns - call->start_ns) * step_weight(trace, call->step);
    }
    lookup_close(&lookup);
    return hotspots_finish(&table);
}

/* A worker's launch or host wait, with sums over those before it. */
struct call_mark {
    int64_t start_ns;
    double work_ns;
    uint32_t barriers; /* host waits, and communication, whose order the ranks must agree on */
    uint32_t step;
};
typedef ARRAY(struct call_mark) mark_array;

/* Gives each thread its marks, and a last one that only closes the sums. */
static void marks_fill(mark_array *marks, const struct trace *trace)
{
    double *work_ns = zeroed_new(trace->calls.count, sizeof *work_ns);
    bool *communicates = zeroed_new(trace->calls.count, sizeof *communicates);

    array_each (op, &trace->ops) {
        if (op->call != NONE) {
            work_ns[op->call] += (double)(op->end_ns - op->start_ns) * step_weight(trace, op->step);
            communicates[op->call] |= op_communicates(op);
        }
    }
    for (uint32_t i = 0; i < trace->threads.count; i++)
        array_push(&marks[i], (struct call_mark){.start_ns = INT64_MAX});
    for (uint32_t i = 0; i < trace->calls.count; i++) {
        const struct call *call = &trace->calls.items[i];
        mark_array *own = &marks[call_worker(call)];
        struct call_mark *last = &own->items[own->count - 1];

        if (!call_launches(call) && !call_blocks(call))
            continue;
        last->start_ns = call->start_ns;
        last->step = call->step;
        array_push(own, (struct call_mark){INT64_MAX, last->work_ns + work_ns[i],
                                           last->barriers + (call_blocks(call) || communicates[i]),
                                           NONE});
    }
    free(work_ns);
    free(communicates);
}

/* The first mark at or after TIME_NS. */
static const struct call_mark *mark_at(const mark_array *marks, int64_t time_ns)
{
    return &marks->items[LEADING(marks->count - 1, marks->items[at].start_ns < time_ns)];
}

/* Instances of one range that follow each other, as a slice of their thread's marks. */
struct instance_row {
    const struct call_mark *first, *end;
    uint32_t count;
};

/* Adds the instance with the marks from FIRST up to END to ROW, or starts ROW anew with it. */
static void row_extend(struct instance_row *row, struct hotspot_table *table, uint32_t name,
                       const struct call_mark *first, const struct call_mark *end)
{
    if (row->end != first || row->first->step != first->step)
        *row = (struct instance_row){.first = first};
    row->end = end;
    if (++row->count < 2)
        return;

    struct hotspot *hotspot = hotspot_at(table, NONE, name);

    hotspot->time_ns += end->work_ns - (row->count == 2 ? row->first : first)->work_ns;
    hotspot->count = MAX(hotspot->count, row->count);
}

static void rows_find(struct hotspot_table *table, const mark_array *marks,
                      const struct trace *trace, const struct range_group *groups)
{
    struct instance_row *rows = zeroed_new(trace->annotations.count, sizeof *rows);
    struct map places = {0}; /* (name, thread) to its row */

    for (uint32_t i = 0; i < trace->annotations.count; i++) {
        const struct annotation *range = &trace->annotations.items[i];
        const struct call_mark *first = mark_at(&marks[range->thread], range->start_ns);
        const struct call_mark *end = mark_at(&marks[range->thread], range->end_ns);
        uint32_t name = groups[range->name].first, place = map_get(&places, name, range->thread);

        if (!range->name || first == end || first->barriers != end->barriers ||
            !step_matters(trace, first->step))
            continue;
        if (place == NONE)
            map_put(&places, name, range->thread, place = i);
        row_extend(&rows[place], table, name, first, end);
    }
    free(rows);
    map_free(&places);
}

hotspot_array hotspots_of_branches(const struct trace *trace, const struct range_group *groups)
{
    struct hotspot_table table = {0};
    mark_array *marks = zeroed_new(trace->threads.count, sizeof *marks);

    marks_fill(marks, trace);
    rows_find(&table, marks, trace, groups);
    for (uint32_t i = 0; i < trace->threads.count; i++)
        array_free(&marks[i]);
    free(marks);
    return hotspots_finish(&table);
}
