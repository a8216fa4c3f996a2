/* Ops whose correlation id names a thread and not a call (inject/watch.h says how that comes).
 *
 * On each stream they ran in the order of that thread's launches, but among ops from before and
 * after the window. They are tied to the launches only if the times leave one way to do so. */
#include "base/number.h"
#include "record/convert/source.h"

/* The ops of one id on one stream, by start. */
struct row {
    const struct spool_op *ops;
    uint32_t count, stream;
};

static int stray_compare(const void *left, const void *right)
{
    const struct spool_op *a = left, *b = right;

    return COMPARE(a->correlation, b->correlation)
               ?: COMPARE(a->place.context, b->place.context)
               ?: COMPARE(a->place.stream, b->place.stream) ?: COMPARE(a->start_ns, b->start_ns);
}

static bool call_drains(const struct trace *trace, const struct call *call, uint32_t stream)
{
    if (call->role == CALL_DEVICE_SYNC && call->stream != NONE)
        return trace->streams.items[call->stream].device == trace->streams.items[stream].device;
    return call->stream == stream &&
           (call->role == CALL_STREAM_SYNC || call->role == CALL_STREAM_QUERY);
}

/* Fills LAUNCHES with those of ROW. Returns the number of ops that came before the first, or NONE
 * if that is uncertain. It is at least so many that no op starts before its launch, and at most so
 * many that none outlasts a later wait for the stream. */
static uint32_t row_align(const struct source *source, const struct row *row, index_array *launches)
{
    const struct trace *trace = source->trace;
    int64_t least = 0, most = INT64_MAX, started = 0, ended = 0;

    launches->count = 0;
    for (uint32_t i = source->first_call; i < trace->calls.count; i++) {
        const struct call *call = &trace->calls.items[i];

        if (call->correlation != row->ops->correlation)
            continue;
        if (call->role == CALL_LAUNCH && call->stream == NONE)
            return NONE;
        if (call->role == CALL_LAUNCH && call->stream == row->stream) {
            while (started < row->count &&
                   row->ops[started].start_ns < call->start_ns - CLOCK_SLACK_NS)
                started++;
            least = MAX(least, started - launches->count);
            array_push(launches, i);
        } else if (call_drains(trace, call, row->stream)) {
            while (ended < row->count && row->ops[ended].end_ns <= call->end_ns + CLOCK_SLACK_NS)
                ended++;
            most = MIN(most, ended - launches->count);
        }
    }
    if (least != most || least + launches->count > row->count)
        return NONE;
    for (uint32_t i = 0; i < launches->count; i++)
        if (call_is_kernel(trace, &trace->calls.items[launches->items[i]]) !=
            (row->ops[least + i].kind == OP_KERNEL))
            return NONE;
    return (uint32_t)least;
}

static void row_add(struct source *source, struct row *row, index_array *launches)
{
    const struct spool_header *header = &source->spool->header;

    row->stream = source_stream(source, row->ops->place, row->ops->device);

    uint32_t first = header->dropped || header->untimed ? NONE : row_align(source, row, launches);

    for (uint32_t i = 0; i < (first == NONE ? row->count : launches->count); i++)
        if (first == NONE)
            source_add_untied(source, &row->ops[i]);
        else
            source_add_tied(source, &row->ops[first + i], launches->items[i]);
    source->losses.reordered += first == NONE ? 0 : launches->count;
}

void source_add_strays(struct source *source)
{
    const struct spool_op *ops = source->strays.items;
    index_array launches = {0};

    array_sort(&source->strays, stray_compare);
    for (uint32_t first = 0, end = 0; first < source->strays.count; first = end) {
        while (end < source->strays.count && ops[end].correlation == ops[first].correlation &&
               ops[end].place.context == ops[first].place.context &&
               ops[end].place.stream == ops[first].place.stream)
            end++;
        row_add(source, &(struct row){.ops = ops + first, .count = end - first}, &launches);
    }
    array_free(&launches);
}
