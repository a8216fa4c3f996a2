/* What the host threads did: calls and ranges. */
#include "base/number.h"
#include "base/stats.h"
#include "base/time.h"
#include "record/convert/source.h"

/* A launch this much slower than the probe's has waited for a module, a lock or a full queue. */
enum {
    WAITED_FACTOR = 10
};

/* The most by which a program is taken to pay more than the probe. */
#define SCALE_LIMIT 5.0

struct binding {
    struct map events; /* handle to its latest record */
    int64_t *owed_ns;  /* for each thread: the overhead of calls that are left out of the trace */
    uint32_t *correlations; /* for each thread: that of its latest call */
    int64_t launch_ns, call_ns;
};

static int issue_compare(const void *left, const void *right)
{
    const struct seen_call *a = left, *b = right;

    return a->call.start_ns != b->call.start_ns ? COMPARE(a->call.start_ns, b->call.start_ns)
                                                : COMPARE(a->serial, b->serial);
}

/* The probe's tight loop keeps CUPTI's code and data in the nearest caches, and a program's own
 * work does not. It pays for that inside its launches, and again after them, where CUPTI has
 * evicted what it needs. Only the first shows, and the driver has a part in it; so all by which a
 * launch takes longer than the probe's stands for both. doc/accuracy.md has how well that works. */
static void costs_scale(const struct source *source, struct binding *binding)
{
    const struct recording_cost *cost = &source->control->cost;
    double launch_ns = (double)CLAMP(cost->launch_ns, 1, NS_PER_MS);
    struct moments launches = {0};

    array_each (seen, &source->seen_calls) {
        int64_t duration_ns = seen->call.end_ns - seen->call.start_ns;

        if (seen->call.role == CALL_LAUNCH && duration_ns / WAITED_FACTOR < cost->typical_ns)
            moments_add(&launches, (double)duration_ns);
    }

    double scale =
        CLAMP(1 + (launches.mean - (double)cost->typical_ns) / launch_ns, 1, SCALE_LIMIT);

    binding->launch_ns = (int64_t)(launch_ns * scale);
    binding->call_ns = (int64_t)((double)CLAMP(cost->call_ns, 0, NS_PER_MS) * scale);
}

/* Notes what later calls and ops will ask about the call that becomes INDEX. */
static int call_register(struct source *source, struct binding *binding,
                         const struct spool_call *seen, uint32_t index)
{
    uint32_t attributes = (uint32_t)(uint16_t)seen->priority << 8 | seen->shape_flags;

    switch (seen->role) {
    case CALL_RECORD:
        return map_put(&binding->events, seen->handle, 0, index);
    case SPOOL_ROLE_FREE:
        return array_push(&source->frees, index);
    case SPOOL_ROLE_DELAY:
        return array_push(&source->delay_calls, index);
    case SPOOL_ROLE_UNMODELLED:
        source->tally.unmodelled++;
        return 0;
    case CALL_GRAPH_LAUNCH:
        if (array_push(&source->graph_launches, (struct graph_launch){seen->handle, index}))
            return -1;
        return map_put(&source->launches, seen->correlation, 0, index);
    case CALL_LAUNCH:
        /* Its event comes before the kernel's end, and no earlier record stands for it. */
        source->tally.unmodelled += seen->handle != 0;
        if ((seen->handle && map_put(&binding->events, seen->handle, 0, NONE)) ||
            (attributes && map_put(&source->launch_attributes, index, 0, attributes)))
            return -1;
        return map_put(&source->launches, seen->correlation, 0, index);
    default:
        return 0;
    }
}

static int correlation_note(struct source *source, struct binding *binding,
                            const struct seen_call *entry)
{
    uint32_t correlation = entry->call.correlation, *latest = &binding->correlations[entry->thread];

    if (entry->call.role == SPOOL_ROLE_DELAY)
        return 0;
    if (correlation == *latest)
        return map_put(&source->stuck, correlation, 0, entry->thread);
    *latest = correlation;
    return 0;
}

static int call_add(struct source *source, struct binding *binding, const struct seen_call *entry)
{
    const struct spool_call *seen = &entry->call;
    int64_t *owed_ns = &binding->owed_ns[entry->thread];
    struct call call = CALL_BLANK;

    call.role = seen->role < CALL_ROLES ? seen->role : CALL_OTHER;
    if (seen->role == SPOOL_ROLE_DELAY)
        call.role = CALL_LAUNCH;
    *owed_ns += seen->own_ns + seen->skipped * binding->call_ns +
                (call_launches(&call) ? binding->launch_ns : binding->call_ns);
    *owed_ns = MIN(*owed_ns, UINT32_MAX);
    if (correlation_note(source, binding, entry))
        return -1;
    if (seen->role == SPOOL_ROLE_FORGET)
        return map_put(&binding->events, seen->handle, 0, NONE);
    call.start_ns = seen->start_ns;
    call.end_ns = seen->end_ns;
    call.correlation = seen->correlation;
    call.name = source_name(source, seen->name);
    call.thread = entry->thread;
    call.overhead_ns = source->control->cost.typical_ns > 0 ? *owed_ns : 0;
    *owed_ns = 0;
    if (seen->place.context && (call.stream = source_stream(source, seen->place, 0)) == NONE)
        return -1;
    if (call.role == CALL_STREAM_WAIT || call.role == CALL_EVENT_SYNC ||
        call.role == CALL_EVENT_QUERY)
        call.record = map_get(&binding->events, seen->handle, 0);
    source->tally.placeless +=
        call.stream == NONE && (call.role == CALL_RECORD || call.role == CALL_STREAM_WAIT ||
                                call.role == CALL_STREAM_SYNC);
    if (call_register(source, binding, seen, source->trace->calls.count))
        return -1;
    return array_push(&source->trace->calls, call);
}

int source_add_calls(struct source *source)
{
    uint32_t threads = source->trace->threads.count;
    struct binding binding = {.owed_ns = zeroed_new(threads, sizeof *binding.owed_ns),
                              .correlations = indexes_new(threads)};
    int rc = binding.owed_ns && binding.correlations ? 0 : -1;

    costs_scale(source, &binding);
    array_sort(&source->seen_calls, issue_compare);
    for (uint32_t i = 0; !rc && i < source->seen_calls.count; i++)
        rc = call_add(source, &binding, &source->seen_calls.items[i]);
    array_free(&source->seen_calls);
    map_free(&binding.events);
    free(binding.owed_ns);
    free(binding.correlations);
    return rc;
}

/* A beginning sorts before its end, whose name is NONE. */
static int mark_compare(const void *left, const void *right)
{
    const struct seen_mark *a = left, *b = right;

    return a->id != b->id ? COMPARE(a->id, b->id) : COMPARE(a->name, b->name);
}

/* A range that is open when the window closes, or the process dies, ends with its last call. */
int source_add_ranges(struct source *source)
{
    const struct spool_header *header = &source->spool->header;
    struct trace *trace = source->trace;
    int64_t first_ns = trace->calls.items[source->first_call].start_ns, last_ns = first_ns;

    for (uint32_t i = source->first_call; i < trace->calls.count; i++)
        last_ns = MAX(last_ns, trace->calls.items[i].end_ns);
    array_sort(&source->seen_marks, mark_compare);
    array_each (mark, &source->seen_marks) {
        uint32_t index = array_index(&source->seen_marks, mark);
        bool ends = index + 1 < source->seen_marks.count && mark[1].id == mark->id;
        struct annotation range = {.start_ns = mark->time_ns,
                                   .end_ns = ends ? mark[1].time_ns : last_ns,
                                   .name = mark->name,
                                   .thread = mark->thread};

        if (mark->name == NONE || range.end_ns < range.start_ns || range.end_ns < header->from_ns ||
            range.start_ns >= header->until_ns ||
            (header->from_ns && range.start_ns < header->from_ns && range.end_ns < first_ns))
            continue;
        range.start_ns = MAX(range.start_ns, header->from_ns);
        range.end_ns = MIN(range.end_ns, header->until_ns);
        source->tally.unfinished_ranges += !ends && !header->steps_done;
        if (array_push(&trace->annotations, range))
            return -1;
    }
    return 0;
}
