/* What the host threads did: calls and ranges. */
#include "base/number.h"
#include "base/stats.h"
#include "base/text.h"
#include "base/time.h"
#include "record/convert/source.h"

/* A launch this much slower than the probe's has waited for a module, a lock or a full queue. */
enum {
    WAITED_FACTOR = 10
};

/* The most by which a program is taken to pay more than the probe. */
#define SCALE_LIMIT 5.0

struct call_state {
    struct map
        events; /* an event's handle to its latest record, and a graph's to its latest launch */
    struct map writes;         /* a value at an address to its latest write */
    struct map awaited_writes; /* the writes that a wait was bound to */
    int64_t *owed_ns; /* for each thread: the overhead of calls that are left out of the trace */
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
static void costs_scale(struct source *source, struct call_state *state)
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

    state->launch_ns = (int64_t)(launch_ns * scale);
    state->call_ns = (int64_t)((double)CLAMP(cost->call_ns, 0, NS_PER_MS) * scale);
    source->watch_ns = (int64_t)((double)CLAMP(cost->watch_ns, 0, NS_PER_MS) * scale);
}

/* Notes what later calls and ops will ask about the call that becomes INDEX. */
static void call_register(struct source *source, struct call_state *state,
                          const struct spool_call *seen, uint32_t index)
{
    uint32_t attributes = (uint32_t)(uint16_t)seen->priority << 8 | seen->shape_flags;

    switch (seen->role) {
    case CALL_RECORD:
        map_put(&state->events, seen->handle, 0, index);
        return;
    case SPOOL_CALL_FREE:
        array_push(&source->frees, index);
        return;
    case SPOOL_CALL_DELAY:
        array_push(&source->delay_calls, index);
        return;
    case SPOOL_CALL_WRITE_VALUE:
        map_put(&state->writes, seen->handle, 0, index);
        source->losses.unmodelled++; /* until a wait shows whom it was for */
        return;
    case SPOOL_CALL_HOST_FUNCTION:
        source->losses.host_functions++;
        return;
    case SPOOL_CALL_GRAPH_UPLOAD:
        array_push(&source->relaunches,
                   (struct relaunch){index, map_get(&state->events, seen->handle, 0)});
        return;
    case SPOOL_CALL_UNMODELLED:
        source->losses.unmodelled++;
        return;
    case CALL_GRAPH_LAUNCH:
        array_push(&source->relaunches,
                   (struct relaunch){index, map_get(&state->events, seen->handle, 0)});
        map_put(&state->events, seen->handle, 0, index);
        array_push(&source->graph_launches, (struct graph_launch){seen->handle, index});
        map_put(&source->launches, seen->correlation, 0, index);
        return;
    case CALL_LAUNCH:
        if (attributes)
            map_put(&source->launch_attributes, index, 0, attributes);
        map_put(&source->launches, seen->correlation, 0, index);
        return;
    default:
        return;
    }
}

/* As record/inject/order.h writes them. */
static bool call_is_part(const struct spool_call *seen)
{
    return !seen->correlation && seen->role != SPOOL_CALL_DELAY;
}

static enum call_role role_of(const struct spool_call *seen)
{
    switch (seen->role) {
    case SPOOL_CALL_DELAY:
        return CALL_LAUNCH;
    case SPOOL_CALL_HOST_FUNCTION:
    case SPOOL_CALL_WRITE_VALUE:
        return CALL_RECORD;
    default:
        return seen->role < CALL_ROLES ? seen->role : CALL_OTHER;
    }
}

static uint8_t flags_of(const struct spool_call *seen)
{
    bool hides = seen->role == SPOOL_CALL_UNMODELLED || seen->role == SPOOL_CALL_HOST_FUNCTION ||
                 seen->role == SPOOL_CALL_WRITE_VALUE || seen->role == SPOOL_CALL_WAIT_VALUE;

    return (hides ? CALL_HIDES_ORDER : 0) | (call_is_part(seen) ? CALL_IMPLIED : 0);
}

/* Makes CALL wait for the latest write of its value. That is a guess, as kernels and the host can
 * write the word too, and the write that it waits for may be yet to come. */
static void value_wait_bind(struct source *source, struct call_state *state, struct call *call,
                            uint64_t handle)
{
    if ((call->record = map_get(&state->writes, handle, 0)) == NONE) {
        source->losses.unmodelled++;
        return;
    }
    call->role = CALL_STREAM_WAIT;
    call->flags |= CALL_INFERRED;
    source->losses.value_waits++;
    source->losses.unmodelled -= map_get(&state->awaited_writes, call->record, 0) == NONE;
    map_put(&state->awaited_writes, call->record, 0, 0);
}

static void correlation_note(struct source *source, struct call_state *state,
                             const struct seen_call *entry)
{
    uint32_t correlation = entry->call.correlation, *latest = &state->correlations[entry->thread];

    if (entry->call.role == SPOOL_CALL_DELAY || call_is_part(&entry->call))
        return;
    if (correlation == *latest)
        map_put(&source->stuck, correlation, 0, entry->thread);
    *latest = correlation;
}

static void call_add(struct source *source, struct call_state *state, const struct seen_call *entry)
{
    const struct spool_call *seen = &entry->call;
    int64_t *owed_ns = &state->owed_ns[entry->thread];
    struct call call = CALL_BLANK;

    call.role = role_of(seen);
    call.flags = flags_of(seen) | (entry->gil.held_in_call ? CALL_HOLDS_GIL : 0);
    call.gil_samples = entry->gil.samples;
    call.gil_held = entry->gil.held;
    if (!call_is_part(seen))
        *owed_ns += seen->own_ns + seen->skipped * state->call_ns +
                    (call_launches(&call) ? state->launch_ns : state->call_ns);
    *owed_ns = MIN(*owed_ns, UINT32_MAX);
    correlation_note(source, state, entry);
    if (seen->role == SPOOL_CALL_FORGET) {
        map_put(&state->events, seen->handle, 0, NONE);
        return;
    }
    call.start_ns = seen->start_ns;
    call.end_ns = seen->end_ns;
    call.correlation = seen->correlation;
    call.name = source_name(source, seen->name);
    call.thread = entry->thread;
    call.stack = spool_stacks_find(&source->stacks, entry->frame);
    call.overhead_ns = source->control->cost.typical_ns > 0 ? *owed_ns : 0;
    *owed_ns = 0;
    if (seen->place.context)
        call.stream = source_stream(source, seen->place, 0);
    if (call.role == CALL_STREAM_WAIT || call.role == CALL_EVENT_SYNC ||
        call.role == CALL_EVENT_QUERY)
        call.record = map_get(&state->events, seen->handle, 0);
    if (seen->role == SPOOL_CALL_WAIT_VALUE)
        value_wait_bind(source, state, &call, seen->handle);
    source->losses.placeless +=
        call.stream == NONE && (call.role == CALL_RECORD || call.role == CALL_STREAM_WAIT ||
                                call.role == CALL_STREAM_SYNC);
    call_register(source, state, seen, source->trace->calls.count);
    array_push(&source->trace->calls, call);
}

void source_add_calls(struct source *source)
{
    uint32_t threads = source->trace->threads.count;
    struct call_state state = {.owed_ns = zeroed_new(threads, sizeof *state.owed_ns),
                               .correlations = indexes_new(threads)};

    costs_scale(source, &state);
    array_sort(&source->seen_calls, issue_compare);
    array_each (seen, &source->seen_calls)
        call_add(source, &state, seen);
    array_free(&source->seen_calls);
    map_free(&state.events);
    map_free(&state.writes);
    map_free(&state.awaited_writes);
    free(state.owed_ns);
    free(state.correlations);
}

static void samples_add(struct source *source)
{
    const struct spool_header *header = &source->spool->header;

    array_each (seen, &source->seen_samples) {
        struct sample sample = {seen->start_ns, seen->end_ns,
                                map_get(&source->threads, seen->tid, 0),
                                spool_stacks_find(&source->stacks, seen->frame)};

        if (sample.thread != NONE && sample.stack != NONE && time_is_sound(sample.start_ns) &&
            sample.start_ns < sample.end_ns && sample.end_ns > header->from_ns &&
            sample.start_ns < header->until_ns)
            array_push(&source->trace->samples, sample);
    }
}

void source_add_stacks(struct source *source)
{
    struct trace *trace = source->trace;
    uint32_t first_sample = trace->samples.count;
    struct capture *capture = source_capture(source);
    stack_use_array uses = {0};

    samples_add(source);
    for (uint32_t i = first_sample; i < trace->samples.count; i++)
        array_push(&uses, &trace->samples.items[i].stack);
    for (uint32_t i = source->first_call; i < trace->calls.count; i++)
        if (trace->calls.items[i].stack != NONE)
            array_push(&uses, &trace->calls.items[i].stack);
    array_each (node, &source->graph_ops) {
        uint32_t *stack = &trace->ops.items[node->op].stack;

        *stack = map_get(&source->stacks.by_node,
                         topologies_original(&source->topologies, node->node), 0);
        if (*stack != NONE)
            array_push(&uses, stack);
    }
    for (uint32_t i = 0; capture && i < capture->host_accesses.count; i++) {
        uint32_t *stack = &capture->host_accesses.items[i].stack;

        if ((*stack = spool_stacks_find(&source->stacks, *stack)) != NONE)
            array_push(&uses, stack);
    }
    source->losses.addr2line_errno = spool_stacks_move(&source->stacks, &uses, trace);
    array_free(&uses);
}

/* A beginning sorts before its end, whose name is NONE. */
static int mark_compare(const void *left, const void *right)
{
    const struct seen_mark *a = left, *b = right;

    return a->id != b->id ? COMPARE(a->id, b->id) : COMPARE(a->name, b->name);
}

/* A range that is open when the window closes, or the process dies, ends with its last call. */
void source_add_ranges(struct source *source)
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
        source->losses.unfinished_ranges += !ends && header->until_ns == INT64_MAX;
        array_push(&trace->annotations, range);
    }
}
