/* Turns the rows that a reader added into a finished trace. The stages run in the same way for
 * every format: normalise the times, link what the profile states, and infer the rest. */
#include "trace/import/finish.h"

#include <inttypes.h>
#include <string.h>

#include "base/number.h"
#include "base/stats.h"
#include "base/time.h"
#include "trace/blocking.h"
#include "trace/import/infer/graphs.h"
#include "trace/import/infer/infer.h"
#include "trace/import/link.h"
#include "trace/import/ranks/collectives.h"
#include "trace/import/repair.h"
#include "trace/order.h"

/* Any two times within this of the middle are within the trace's limit of each other. */
#define REACH_NS (TRACE_TIME_LIMIT_NS / 4)
#define CLOSE_NS (100 * NS_PER_MS)

enum {
    TABLES = 3,
    SAMPLES = 33 /* from each */
};

/* Calls, ops and ranges all begin with one of these. */
struct row_times {
    int64_t start_ns, end_ns;
};

#define STARTS_WITH_INTERVAL(type)                                                                 \
    (!offsetof(type, start_ns) && offsetof(type, end_ns) == offsetof(struct row_times, end_ns))
_Static_assert(STARTS_WITH_INTERVAL(struct call) && STARTS_WITH_INTERVAL(struct op) &&
                   STARTS_WITH_INTERVAL(struct annotation),
               "struct timed_rows reads the times from a row's first bytes");

struct timed_rows {
    char *rows;
    uint32_t *count;
    size_t row_bytes;
};

#define TIMED(array)                                                                               \
    ((struct timed_rows){(char *)(array)->items, &(array)->count, sizeof *(array)->items})

static struct row_times interval_at(struct timed_rows table, uint32_t row)
{
    struct row_times interval;

    memcpy(&interval, table.rows + row * table.row_bytes, sizeof interval);
    return interval;
}

/* A time that is typical of the file, whatever a few of its rows say. */
static int64_t middle_find(const struct timed_rows tables[TABLES])
{
    int64_t samples[TABLES * SAMPLES];
    size_t count = 0;

    for (int i = 0; i < TABLES; i++) {
        for (uint32_t row = 0; row < *tables[i].count; row += *tables[i].count / SAMPLES + 1) {
            samples[count] = interval_at(tables[i], row).start_ns;
            count += samples[count] != 0;
        }
    }
    times_sort(samples, count);
    return count ? samples[count / 2] : 0;
}

static bool is_near(struct row_times interval, int64_t middle_ns)
{
    return interval.start_ns >= middle_ns - REACH_NS && interval.end_ns <= middle_ns + REACH_NS;
}

/* What the rows that do not start at 0 cover. Empty and at 0 if there are none. */
static struct row_times extent_find(const struct timed_rows tables[TABLES], int64_t middle_ns)
{
    struct row_times extent = {INT64_MAX, INT64_MIN};

    for (int i = 0; i < TABLES; i++) {
        for (uint32_t row = 0; row < *tables[i].count; row++) {
            struct row_times interval = interval_at(tables[i], row);

            if (interval.start_ns && is_near(interval, middle_ns)) {
                extent.start_ns = MIN(extent.start_ns, interval.start_ns);
                extent.end_ns = MAX(extent.end_ns, interval.end_ns);
            }
        }
    }
    return extent.start_ns == INT64_MAX ? (struct row_times){0, 0} : extent;
}

/* CUPTI gives 0 for a time that it lost. But 0 is a true time in a file that starts there, as one
 * does if its other rows follow closely, or for a host's row within their own length. */
static bool zero_is_lost(struct row_times extent, bool of_ops)
{
    return extent.start_ns > CLOSE_NS &&
           (of_ops || extent.start_ns > extent.end_ns - extent.start_ns);
}

/* Returns the earliest start that is left. */
static int64_t rows_filter(struct timed_rows table, int64_t middle_ns, bool zero_lost,
                           struct anomaly_counts *anomalies)
{
    int64_t first_ns = INT64_MAX;
    uint32_t kept = 0;

    for (uint32_t row = 0; row < *table.count; row++) {
        struct row_times interval = interval_at(table, row);

        if (!interval.start_ns && zero_lost) {
            anomalies->counts[ANOMALY_ZERO_TIME]++;
        } else if (!is_near(interval, middle_ns)) {
            anomalies->counts[ANOMALY_BAD_TIME]++;
        } else {
            first_ns = MIN(first_ns, interval.start_ns);
            memmove(table.rows + kept++ * table.row_bytes, table.rows + row * table.row_bytes,
                    table.row_bytes);
        }
    }
    *table.count = kept;
    return first_ns;
}

/* An op at time 0 lost its time, too, if its launch came later. */
static void early_ops_drop(struct import_builder *builder)
{
    struct trace *trace = builder->trace;
    struct map launched_later = {0};
    uint32_t kept = 0;

    array_each (op, &trace->ops)
        if (!op->start_ns && op->correlation)
            map_put(&launched_later, op->correlation, 0, false);
    array_each (call, &trace->calls)
        if (call->start_ns > 0 && map_get(&launched_later, call->correlation, 0) != NONE)
            map_put(&launched_later, call->correlation, 0, true);
    array_each (op, &trace->ops)
        if (op->start_ns || map_get(&launched_later, op->correlation, 0) != true)
            trace->ops.items[kept++] = *op;
    builder->anomalies.counts[ANOMALY_ZERO_TIME] += trace->ops.count - kept;
    trace->ops.count = kept;
    map_free(&launched_later);
}

static void rows_shift(struct timed_rows table, int64_t first_ns)
{
    for (uint32_t row = 0; row < *table.count; row++) {
        struct row_times interval = interval_at(table, row);

        interval.start_ns -= first_ns;
        interval.end_ns -= first_ns;
        memcpy(table.rows + row * table.row_bytes, &interval, sizeof interval);
    }
}

/* Drops the rows whose times cannot be true, and makes the earliest time 0. */
static void times_normalize(struct import_builder *builder)
{
    struct trace *trace = builder->trace;
    const struct timed_rows tables[TABLES] = {TIMED(&trace->ops), TIMED(&trace->calls),
                                              TIMED(&trace->annotations)};
    int64_t middle_ns = middle_find(tables), first_ns = INT64_MAX, origin_ns;
    struct row_times extent = extent_find(tables, middle_ns);

    early_ops_drop(builder);
    for (int i = 0; i < TABLES; i++) {
        bool zero_lost = zero_is_lost(extent, tables[i].count == &trace->ops.count);
        int64_t start_ns = rows_filter(tables[i], middle_ns, zero_lost, &builder->anomalies);

        first_ns = MIN(first_ns, start_ns);
    }
    if (first_ns == INT64_MAX)
        first_ns = 0;
    for (int i = 0; i < TABLES; i++)
        rows_shift(tables[i], first_ns);
    array_each (sync, &builder->syncs) {
        sync->is_stream_wait &=
            sync->start_ns >= first_ns &&
            is_near((struct row_times){sync->start_ns, sync->end_ns}, middle_ns);
        sync->start_ns -= first_ns;
        sync->end_ns -= first_ns;
    }
    host_events_shift(&builder->host_events, -first_ns);
    if (!__builtin_add_overflow(builder->base_ns, first_ns, &origin_ns))
        trace_set_meta(trace, META_ORIGIN_NS, "%" PRId64, origin_ns);
}

enum {
    /* Rounding to microseconds can make ops overlap by this much. */
    ROUNDING_NS = 1000,
    /* An overlap below this is too small to mark an op as out of order. */
    OVERLAP_TOLERANCE_NS = 10000,
    /* Programmatic dependent launch came with Hopper. */
    PROGRAMMATIC_MAJOR = 9,
};

/* Explains why NEXT starts before OP, on the same stream, has ended. */
static void overlap_classify(struct import_builder *builder, struct op *op, struct op *next)
{
    struct trace *trace = builder->trace;
    uint32_t major = trace_stream_device(trace, op->stream)->compute_major;
    int64_t overlap_ns = op->end_ns - next->start_ns, room_ns = next->start_ns - op->start_ns;
    bool may_overlap =
        op->kind == OP_KERNEL && next->kind == OP_KERNEL && (!major || major >= PROGRAMMATIC_MAJOR);

    if (may_overlap && next->end_ns >= op->end_ns) {
        struct shape shape = trace->shapes.items[next->shape];

        if (overlap_ns == ROUNDING_NS)
            return;
        shape.flags |= SHAPE_PROGRAMMATIC;
        next->shape = trace_add_shape(trace, &shape);
    }
    /* The branches of a graph may all be logged on its launch's stream. */
    if (overlap_ns > MAX(room_ns, OVERLAP_TOLERANCE_NS) &&
        (op->call == NONE || op->call != next->call)) {
        op->flags |= OP_OUT_OF_ORDER;
        builder->anomalies.counts[ANOMALY_OVERLONG_OP]++;
    }
}

static void overlaps_classify(struct import_builder *builder)
{
    struct trace *trace = builder->trace;
    uint32_t *order = ops_by_stream(trace);

    for (uint32_t i = 1; i < trace->ops.count; i++) {
        struct op *op = &trace->ops.items[order[i - 1]], *next = &trace->ops.items[order[i]];

        if (op->stream == next->stream && next->start_ns < op->end_ns &&
            !(op->flags & OP_MIGRATION))
            overlap_classify(builder, op, next);
    }
    free(order);
}

static int trace_complete(struct import_builder *builder, struct wait_hints *hints)
{
    struct trace *trace = builder->trace;

    times_normalize(builder);
    builder_link(builder, hints);
    host_events_apply(&builder->host_events, trace);
    overlaps_classify(builder);
    overlong_ops_trim(trace);
    gpu_clock_align(trace);
    trace_mark_blocking(trace);
    graphs_infer(trace, &builder->anomalies);
    /* The calls are sorted already, so the hints stay true. */
    if (trace_finish(trace, builder->err) ||
        waits_infer(trace, hints, &builder->anomalies, builder->err))
        return -1;
    collectives_match(trace, &builder->anomalies);
    anomalies_store(&builder->anomalies, trace);
    return 0;
}

struct trace *builder_finish(struct import_builder *builder)
{
    struct wait_hints hints = {0};
    struct trace *trace = trace_complete(builder, &hints) ? NULL : builder->trace;

    if (trace)
        builder->trace = NULL;
    array_free(&hints.list);
    return trace;
}
