/* Ties together what a profile states: ops to their launches, waits to their streams and records.
 */
#include <string.h>

#include "base/number.h"
#include "trace/import/draft.h"
#include "trace/import/infer/infer.h"
#include "trace/import/mute.h"

struct linker {
    struct draft *draft;
    struct trace *trace;
    struct clues *clues;
    uint32_t *by_correlation; /* the calls, by process, correlation and start */
    struct map renamed; /* (process, correlation of a call that was folded) to its outer call */
    struct map by_event, by_serial; /* (process, id) to the latest record */
};

static uint32_t process_of(const struct trace *trace, const struct call *call)
{
    return trace->threads.items[call->thread].process;
}

/* Old profiles count whole microseconds, so ties are common, and ids keep the order of issue. */
static int call_compare(const void *left, const void *right)
{
    const struct call *a = left, *b = right;

    if (a->start_ns != b->start_ns)
        return COMPARE(a->start_ns, b->start_ns);
    if (a->correlation != b->correlation)
        return COMPARE(a->correlation, b->correlation);
    return a->end_ns != b->end_ns ? COMPARE(b->end_ns, a->end_ns) : COMPARE(a->name, b->name);
}

/* Whether INNER, which starts no earlier, is OUTER once more. */
static bool is_repeat(const struct draft *draft, const struct call *outer, const struct call *inner)
{
    const struct spelling *a = &draft->spellings.items[outer->name];
    const struct spelling *b = &draft->spellings.items[inner->name];
    bool alike = a->canonical == b->canonical || (a->role == b->role && a->role != CALL_OTHER);

    if (inner->correlation && inner->correlation == outer->correlation)
        return inner->start_ns <= outer->end_ns && (alike || b->driver);
    return alike && b->driver && !a->driver && inner->start_ns < outer->end_ns &&
           inner->end_ns <= outer->end_ns;
}

/* Keeps each call once, under its canonical name. */
static int calls_fold(struct linker *linker)
{
    struct trace *trace = linker->trace;
    struct call *calls = trace->calls.items;
    uint32_t *outermost = indexes_new(trace->threads.count), kept = 0;
    int rc = outermost ? 0 : -1;

    for (uint32_t i = 0; !rc && i < trace->calls.count; i++) {
        uint32_t *outer = &outermost[calls[i].thread];

        if (*outer == NONE || !is_repeat(linker->draft, &calls[*outer], &calls[i])) {
            if (*outer == NONE || calls[i].end_ns >= calls[*outer].end_ns)
                *outer = kept;
            calls[kept++] = calls[i];
        } else if (calls[i].correlation != calls[*outer].correlation) {
            rc = map_put(&linker->renamed, process_of(trace, &calls[i]), calls[i].correlation,
                         *outer);
        } else if (calls[i].role == CALL_OTHER &&
                   !linker->draft->spellings.items[calls[i].name].driver) {
            /* Only the inner row tells that the call failed. */
            calls[*outer].role = CALL_OTHER;
        }
    }
    linker->draft->flaws.counts[FLAW_CALL_TWICE] += trace->calls.count - kept;
    trace->calls.count = kept;
    array_each (call, &trace->calls)
        call->name = linker->draft->spellings.items[call->name].canonical;
    free(outermost);
    return rc;
}

static int correlation_compare(const void *left, const void *right, void *context)
{
    const struct trace *trace = context;
    uint32_t i = *(const uint32_t *)left, j = *(const uint32_t *)right;
    const struct call *a = &trace->calls.items[i], *b = &trace->calls.items[j];

    if (process_of(trace, a) != process_of(trace, b))
        return COMPARE(process_of(trace, a), process_of(trace, b));
    return a->correlation != b->correlation ? COMPARE(a->correlation, b->correlation)
                                            : COMPARE(i, j);
}

static int calls_index(struct linker *linker)
{
    uint32_t count = linker->trace->calls.count;

    free(linker->by_correlation);
    linker->by_correlation = indexes_new(count);
    if (!linker->by_correlation)
        return -1;
    for (uint32_t i = 0; i < count; i++)
        linker->by_correlation[i] = i;
    qsort_r(linker->by_correlation, count, sizeof(uint32_t), correlation_compare, linker->trace);
    return 0;
}

/* Whether call INDEX sorts no later than a call with these fields would. */
static bool sorts_within(const struct trace *trace, uint32_t index, uint32_t process,
                         int64_t correlation, int64_t start_ns)
{
    const struct call *call = &trace->calls.items[index];
    int order = COMPARE(process_of(trace, call), process);

    order = order ? order : COMPARE(call->correlation, correlation);
    return order ? order < 0 : call->start_ns <= start_ns;
}

/* The number of indexed calls that do. */
static uint32_t place_find(const struct linker *linker, uint32_t process, int64_t correlation,
                           int64_t start_ns)
{
    const struct trace *trace = linker->trace;

    return LEADING(trace->calls.count,
                   sorts_within(trace, linker->by_correlation[at], process, correlation, start_ns));
}

/* The call at PLACE in the index if it is of PROCESS, else NONE. */
static uint32_t call_at(const struct linker *linker, uint32_t place, uint32_t process)
{
    const struct trace *trace = linker->trace;
    uint32_t call = place < trace->calls.count ? linker->by_correlation[place] : NONE;

    return call != NONE && process_of(trace, &trace->calls.items[call]) == process ? call : NONE;
}

/* Ids wrap around, so of several calls this takes the last that started by TIME_NS. */
static uint32_t call_find(const struct linker *linker, uint32_t process, int64_t correlation,
                          int64_t time_ns)
{
    if (correlation <= 0)
        return NONE;

    uint32_t place = place_find(linker, process, correlation, time_ns);
    const uint32_t near[] = {call_at(linker, place - 1, process), call_at(linker, place, process)};

    for (size_t i = 0; i < LENGTH(near); i++)
        if (near[i] != NONE && linker->trace->calls.items[near[i]].correlation == correlation)
            return near[i];
    return map_get(&linker->renamed, process, correlation);
}

/* The call with the nearest id below CORRELATION, or NONE. */
static uint32_t call_before(const struct linker *linker, uint32_t process, int64_t correlation)
{
    return call_at(linker, place_find(linker, process, correlation, INT64_MIN) - 1, process);
}

/* Gives each stream wait that was logged only on the GPU's side a call, on the thread of the call
 * before it. Returns how many it appended, or -1. */
static int64_t missing_waits_add(struct linker *linker)
{
    struct draft *draft = linker->draft;
    ARRAY(struct call) added = {0};
    int rc = 0;

    array_each (note, &draft->notes) {
        if (rc || !note->is_stream_wait || note->correlation <= 0 ||
            call_find(linker, note->process, note->correlation, note->start_ns) != NONE)
            continue;

        uint32_t before = call_before(linker, note->process, note->correlation);
        struct call call = CALL_BLANK;

        if (before == NONE)
            continue;
        call.start_ns = note->start_ns;
        call.end_ns = note->end_ns;
        call.correlation = note->correlation;
        call.thread = linker->trace->calls.items[before].thread;
        call.name = names_add(&linker->trace->names, "cudaStreamWaitEvent");
        rc = array_push(&added, call);
    }
    array_each (call, &added)
        rc = rc ? rc : draft_add_call(draft, *call, false);
    draft->flaws.counts[FLAW_WAIT_WITHOUT_CALL] += added.count;

    uint32_t count = added.count;

    array_free(&added);
    return rc ? -1 : (int64_t)count;
}

static int calls_settle(struct linker *linker)
{
    array_sort(&linker->trace->calls, call_compare);
    if (calls_index(linker))
        return -1;

    int64_t added = missing_waits_add(linker);
    uint32_t count = linker->trace->calls.count;

    if (added > 0)
        array_sort(&linker->trace->calls, call_compare);
    if (added < 0 || calls_fold(linker))
        return -1;
    return added || count != linker->trace->calls.count ? calls_index(linker) : 0;
}

/* ROCm 6 logs a kernel's grid and a copy's size with the call. */
static int shape_complete(struct linker *linker, struct op *op, uint32_t process)
{
    struct trace *trace = linker->trace;
    uint32_t given = map_get(&linker->draft->launch_shapes, process, op->correlation);

    if (given == NONE)
        return 0;

    struct shape shape = trace->shapes.items[op->shape];
    const struct shape *from = &trace->shapes.items[given];

    if (op->kind == OP_KERNEL && !shape.grid[0]) {
        memcpy(shape.grid, from->grid, sizeof shape.grid);
        memcpy(shape.block, from->block, sizeof shape.block);
    }
    if (op->kind == OP_KERNEL && !shape.shared_bytes)
        shape.shared_bytes = from->shared_bytes;
    if (op->kind != OP_KERNEL && !shape.bytes)
        shape.bytes = from->bytes;
    op->shape = trace_add_shape(trace, &shape);
    return op->shape == NONE ? -1 : 0;
}

static int ops_link(struct linker *linker)
{
    struct trace *trace = linker->trace;
    int64_t *flaws = linker->draft->flaws.counts;

    array_each (op, &trace->ops) {
        uint32_t process = op_process(trace, op);
        uint32_t index = call_find(linker, process, op->correlation, op->start_ns);
        struct call *call = index == NONE ? NULL : &trace->calls.items[index];

        if (op->flags & OP_MIGRATION)
            continue;
        /* A profiler that is older than CUDA has no name for a new way to launch. */
        if (call && call->role == CALL_OTHER)
            call->role = strstr(trace_name(trace, call->name), "GraphLaunch") ? CALL_GRAPH_LAUNCH
                                                                              : CALL_LAUNCH;
        if (!call || !call_launches(call)) {
            flaws[FLAW_OP_WITHOUT_CALL]++;
            continue;
        }
        op->call = index;
        flaws[FLAW_OP_BEFORE_CALL] += op->start_ns < call->start_ns;
        if (shape_complete(linker, op, process))
            return -1;
    }
    return 0;
}

/* Stream ids are unique in a process, and an awaited stream may be on another device than NOTE. */
static int stream_resolve(struct linker *linker, const struct sync_note *note, int64_t id,
                          uint32_t *stream)
{
    struct draft *draft = linker->draft;
    uint32_t device = map_get(&draft->devices, note->process, note->ordinal);

    *stream = NONE;
    if (id == UNKNOWN)
        return 0;
    if (device != NONE)
        *stream = draft_find_stream(draft, device, note->context, id);
    if (*stream == NONE)
        *stream = map_get(&draft->streams_by_id, note->process, id);
    if (*stream != NONE || note->ordinal == UNKNOWN)
        return 0;
    device = draft_device(draft, note->process, note->ordinal);
    *stream = draft_stream(draft, device, note->context, id);
    return *stream == NONE ? -1 : 0;
}

static int record_link(struct linker *linker, const struct sync_note *note, uint32_t call)
{
    if (note->event != UNKNOWN && map_put(&linker->by_event, note->process, note->event, call))
        return -1;
    if (note->serial != UNKNOWN && map_put(&linker->by_serial, note->process, note->serial, call))
        return -1;
    return stream_resolve(linker, note, note->stream, &linker->trace->calls.items[call].stream);
}

/* Binds a wait, sync or query to its record, and leaves a clue for what is still open. */
static int event_link(struct linker *linker, const struct sync_note *note, uint32_t index)
{
    struct call *calls = linker->trace->calls.items, *call = &calls[index];
    struct clue clue = {.call = index, .event = note->event, .after = NONE};
    uint32_t record = call_find(linker, note->process, note->source_correlation, call->start_ns);

    if (stream_resolve(linker, note, note->source_stream, &clue.source))
        return -1;
    if (record == NONE)
        record = map_get(&linker->by_serial, note->process, note->serial);
    if (record == NONE)
        record = map_get(&linker->by_event, note->process, note->event);
    if (record < index && calls[record].role == CALL_RECORD) {
        call->record = record;
        if (calls[record].stream == NONE)
            calls[record].stream = clue.source;
    } else if (note->source_correlation > 0 && note->source_correlation < note->correlation) {
        clue.after = call_before(linker, note->process, note->source_correlation);
        /* With no call before it, the record came before all that the profile holds. */
        if (clue.after >= index)
            clue =
                (struct clue){.call = index, .event = note->event, .after = NONE, .source = NONE};
    }
    if (note->serial != UNKNOWN) {
        clue.event = note->serial;
        linker->clues->count_records = true;
    }
    return array_push(&linker->clues->list, clue);
}

struct placed_note {
    uint32_t call, note;
};

static int placed_compare(const void *left, const void *right)
{
    const struct placed_note *a = left, *b = right;

    return a->call != b->call ? COMPARE(a->call, b->call) : COMPARE(a->note, b->note);
}

static int notes_link(struct linker *linker)
{
    struct draft *draft = linker->draft;
    struct trace *trace = linker->trace;
    uint32_t device_count = trace->devices.count, previous = NONE;
    uint32_t *first_streams = indexes_new(device_count);
    ARRAY(struct placed_note) placed = {0};
    int rc = first_streams ? 0 : -1;

    for (uint32_t i = trace->streams.count; !rc && i--;)
        first_streams[trace->streams.items[i].device] = i;
    array_each (note, &draft->notes) {
        uint32_t call = call_find(linker, note->process, note->correlation, note->end_ns);

        if (call != NONE && !rc)
            rc = array_push(&placed, (struct placed_note){call, array_index(&draft->notes, note)});
    }
    array_sort(&placed, placed_compare);
    for (uint32_t i = 0; !rc && i < placed.count; previous = placed.items[i++].call) {
        const struct sync_note *note = &draft->notes.items[placed.items[i].note];
        uint32_t index = placed.items[i].call;
        uint32_t device = map_get(&draft->devices, note->process, note->ordinal);
        struct call *call = &trace->calls.items[index];
        enum call_role role = index == previous ? CALL_OTHER : call->role;

        if (role == CALL_STREAM_WAIT || role == CALL_STREAM_SYNC || role == CALL_STREAM_QUERY)
            rc = stream_resolve(linker, note, note->stream, &call->stream);
        if (role == CALL_RECORD)
            rc = record_link(linker, note, index);
        else if (role == CALL_DEVICE_SYNC && device < device_count)
            call->stream = first_streams[device]; /* which stands for its device */
        else if (role == CALL_STREAM_WAIT || role == CALL_EVENT_SYNC || role == CALL_EVENT_QUERY)
            rc = rc ? rc : event_link(linker, note, index);
    }
    free(first_streams);
    array_free(&placed);
    return rc;
}

int draft_link(struct draft *draft, struct clues *clues)
{
    struct linker linker = {.draft = draft, .trace = draft->trace, .clues = clues};
    int rc = calls_settle(&linker) || ops_link(&linker) || stream_captures_mute(draft->trace) ||
             notes_link(&linker);

    free(linker.by_correlation);
    map_free(&linker.renamed);
    map_free(&linker.by_event);
    map_free(&linker.by_serial);
    return rc ? error_memory(draft->err) : 0;
}
