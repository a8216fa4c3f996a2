/* What takes a trace's time, found from its structure. Names only tell which things are alike. */
#include "base/number.h"
#include "model/advice/ideas.h"

struct tally {
    suspect_array *suspects;
    struct map places; /* (name, range) to its suspect */
};

/* The suspect for NAME and RANGE, valid until the next call; NULL when out of memory. */
static struct suspect *tally_at(struct tally *tally, uint32_t name, uint32_t range)
{
    uint32_t place = map_get(&tally->places, name, range);

    if (place == NONE) {
        place = tally->suspects->count;
        if (array_push(tally->suspects, (struct suspect){.name = name, .range = range}) ||
            map_put(&tally->places, name, range, place))
            return NULL;
    }
    return &tally->suspects->items[place];
}

static int tally_add(struct tally *tally, uint32_t name, uint32_t range, int64_t time_ns)
{
    struct suspect *suspect = tally_at(tally, name, range);

    if (suspect)
        suspect->time_ns += (double)time_ns;
    return suspect ? 0 : -1;
}

int suspects_of_kernels(suspect_array *suspects, const struct model *model)
{
    const struct trace *trace = model->trace;
    struct tally tally = {.suspects = suspects};
    int rc = 0;

    /* A collective's time is mostly its wait for the other ranks. */
    for (uint32_t i = 0; !rc && i < trace->ops.count; i++) {
        const struct op *op = &trace->ops.items[i];

        if (op->kind == OP_KERNEL && op->name && !op_communicates(trace, op) &&
            step_matters(trace, op->step))
            rc = tally_add(&tally, op->name, NONE, model->graph->tasks.items[i].duration_ns);
    }
    map_free(&tally.places);
    return rc;
}

/* The ranges that are open as a walk through the calls goes on. */
struct nest {
    const struct trace *trace;
    uint32_t *instances; /* for each name */
    uint32_t *innermost; /* for each thread */
    uint32_t *outer;     /* for each range: the one that was innermost before it */
    uint32_t next;
};

/* The name of the innermost range that holds CALL and has other instances, or NONE. A name that
 * occurs once, such as a numbered step's, says nothing about where a call stands in the code. */
static uint32_t nest_name(struct nest *nest, const struct call *call)
{
    const struct annotation *ranges = nest->trace->annotations.items;
    uint32_t *open = &nest->innermost[call_worker(call)];

    for (; nest->next < nest->trace->annotations.count; nest->next++) {
        const struct annotation *range = &ranges[nest->next];

        if (range->start_ns > call->start_ns)
            break;
        if (range->name && nest->instances[range->name] > 1) {
            nest->outer[nest->next] = nest->innermost[range->thread];
            nest->innermost[range->thread] = nest->next;
        }
    }
    while (*open != NONE && !annotation_holds(&ranges[*open], call))
        *open = nest->outer[*open];
    return *open == NONE ? NONE : ranges[*open].name;
}

static bool call_blocks(const struct call *call)
{
    return call_waits(call) || call->flags & (CALL_BLOCKS | CALL_DRAINS);
}

int suspects_of_waits(suspect_array *suspects, const struct trace *trace)
{
    struct tally tally = {.suspects = suspects};
    struct nest nest = {
        .trace = trace,
        .instances = zeroed_new(names_count(&trace->names), sizeof *nest.instances),
        .innermost = indexes_new(trace->threads.count),
        .outer = indexes_new(trace->annotations.count),
    };
    int rc = nest.instances && nest.innermost && nest.outer ? 0 : -1;

    for (uint32_t i = 0; !rc && i < trace->annotations.count; i++)
        nest.instances[trace->annotations.items[i].name]++;
    array_each (call, &trace->calls)
        if (!rc && call->name && call_blocks(call) && step_matters(trace, call->step))
            rc = tally_add(&tally, call->name, nest_name(&nest, call),
                           call->end_ns - call->start_ns);
    free(nest.instances);
    free(nest.innermost);
    free(nest.outer);
    map_free(&tally.places);
    return rc;
}

/* A worker's launch or host wait, with sums over those before it. */
struct mark {
    int64_t start_ns;
    double work_ns;
    uint32_t barriers; /* host waits, and communication, whose order the ranks must agree on */
    uint32_t step;
};
typedef ARRAY(struct mark) mark_array;

/* Gives each thread its marks, and a last one that only closes the sums. */
static int marks_fill(mark_array *marks, const struct trace *trace)
{
    double *work_ns = zeroed_new(trace->calls.count, sizeof *work_ns);
    bool *communicates = zeroed_new(trace->calls.count, sizeof *communicates);
    int rc = work_ns && communicates ? 0 : -1;

    array_each (op, &trace->ops) {
        if (!rc && op->call != NONE) {
            work_ns[op->call] += (double)(op->end_ns - op->start_ns);
            communicates[op->call] |= op_communicates(trace, op);
        }
    }
    for (uint32_t i = 0; !rc && i < trace->threads.count; i++)
        rc = array_push(&marks[i], (struct mark){.start_ns = INT64_MAX});
    for (uint32_t i = 0; !rc && i < trace->calls.count; i++) {
        const struct call *call = &trace->calls.items[i];
        mark_array *own = &marks[call_worker(call)];
        struct mark *last = &own->items[own->count - 1];

        if (!call_launches(call) && !call_blocks(call))
            continue;
        last->start_ns = call->start_ns;
        last->step = call->step;
        rc = array_push(own, (struct mark){INT64_MAX, last->work_ns + work_ns[i],
                                           last->barriers + (call_blocks(call) || communicates[i]),
                                           NONE});
    }
    free(work_ns);
    free(communicates);
    return rc;
}

/* The first mark at or after TIME_NS. */
static const struct mark *mark_at(const mark_array *marks, int64_t time_ns)
{
    return &marks->items[LEADING(marks->count - 1, marks->items[at].start_ns < time_ns)];
}

/* Instances of one range that follow each other, as a stretch of their thread's marks. */
struct row {
    const struct mark *first, *end;
    uint32_t count;
};

/* Adds the instance with the marks from FIRST up to END to ROW, or starts ROW anew with it. */
static int row_extend(struct row *row, struct tally *tally, uint32_t name, const struct mark *first,
                      const struct mark *end)
{
    if (row->end != first || row->first->step != first->step)
        *row = (struct row){.first = first};
    row->end = end;
    if (++row->count < 2)
        return 0;

    struct suspect *suspect = tally_at(tally, NONE, name);

    if (!suspect)
        return -1;
    suspect->time_ns += end->work_ns - (row->count == 2 ? row->first : first)->work_ns;
    suspect->count = MAX(suspect->count, row->count);
    return 0;
}

static int rows_find(struct tally *tally, const mark_array *marks, const struct trace *trace)
{
    struct row *rows = zeroed_new(trace->annotations.count, sizeof *rows);
    struct map places = {0}; /* (name, thread) to its row */
    int rc = rows ? 0 : -1;

    for (uint32_t i = 0; !rc && i < trace->annotations.count; i++) {
        const struct annotation *range = &trace->annotations.items[i];
        const struct mark *first = mark_at(&marks[range->thread], range->start_ns);
        const struct mark *end = mark_at(&marks[range->thread], range->end_ns);
        uint32_t place = map_get(&places, range->name, range->thread);

        if (!range->name || first == end || first->barriers != end->barriers ||
            !step_matters(trace, first->step))
            continue;
        if (place == NONE)
            rc = map_put(&places, range->name, range->thread, place = i);
        if (!rc)
            rc = row_extend(&rows[place], tally, range->name, first, end);
    }
    free(rows);
    map_free(&places);
    return rc;
}

int suspects_of_branches(suspect_array *suspects, const struct trace *trace)
{
    struct tally tally = {.suspects = suspects};
    mark_array *marks = zeroed_new(trace->threads.count, sizeof *marks);
    int rc = !marks || marks_fill(marks, trace) || rows_find(&tally, marks, trace) ? -1 : 0;

    for (uint32_t i = 0; marks && i < trace->threads.count; i++)
        array_free(&marks[i]);
    free(marks);
    map_free(&tally.places);
    return rc;
}
