#include "trace/trace.h"

#include <assert.h>
#include <stdarg.h>
#include <string.h>

#include "base/number.h"
#include "base/text.h"
#include "trace/capture/capture.h"

const char *const stream_kind_names[] = {"non-blocking", "blocking", "legacy"};
const char *const direction_names[] = {"", "HtoD", "DtoH", "DtoD", "HtoH", "PtoP"};
const char *const op_kind_names[] = {"kernel", "copy", "set", "graph", "delay"};
const char *const call_role_names[] = {"other",       "launch",      "graph_launch", "record",
                                       "stream_wait", "event_sync",  "stream_sync",  "device_sync",
                                       "event_query", "stream_query"};
const char *const edge_kind_names[] = {"event", "legacy", "host", "graph", "inferred", "data"};
const char *const collective_kind_names[] = {
    "",          "all_reduce", "all_gather", "reduce_scatter", "all_to_all",
    "broadcast", "reduce",     "send_recv",  "barrier"};

_Static_assert(sizeof(struct shape) == 56, "shapes are hashed and compared as bytes");

struct trace *trace_new(void)
{
    struct trace *trace = zeroed_new(1, sizeof *trace);

    trace_add_shape(trace, &(struct shape){0});
    return trace;
}

struct trace *trace_new_like(const struct trace *other)
{
    struct trace *trace = trace_new();

    for (uint32_t name = 1; name < names_count(&other->names); name++)
        names_add(&trace->names, trace_name(other, name));
    assert(names_count(&trace->names) == names_count(&other->names));
    trace->shapes.count = 0;
    array_append(&trace->shapes, &other->shapes);
    array_append(&trace->frames, &other->frames);
    array_append(&trace->anomalies, &other->anomalies);
    array_append(&trace->collectives, &other->collectives);
    return trace;
}

void trace_free(struct trace *trace)
{
    if (!trace)
        return;
    names_free(&trace->names);
    array_free(&trace->meta);
    array_free(&trace->anomalies);
    array_free(&trace->processes);
    array_free(&trace->threads);
    array_free(&trace->devices);
    array_free(&trace->streams);
    array_free(&trace->shapes);
    array_free(&trace->collectives);
    array_free(&trace->steps);
    array_free(&trace->frames);
    array_free(&trace->calls);
    array_free(&trace->ops);
    array_free(&trace->annotations);
    array_free(&trace->samples);
    array_free(&trace->edges);
    array_free(&trace->excerpt.steps);
    map_free(&trace->shape_index);
    map_free(&trace->frame_index);
    capture_free(trace->capture);
    free(trace->capture_damage);
    free(trace);
}

/* Of two shapes with one hash, only the later is found again, which costs no more than a row. */
uint32_t trace_add_shape(struct trace *trace, const struct shape *shape)
{
    uint64_t hash = hash_bytes(shape, sizeof *shape);
    uint32_t index = map_get(&trace->shape_index, hash, 0);

    if (index < trace->shapes.count && !memcmp(&trace->shapes.items[index], shape, sizeof *shape))
        return index;
    index = trace->shapes.count;
    array_push(&trace->shapes, *shape);
    map_put(&trace->shape_index, hash, 0, index);
    return index;
}

void trace_add_anomaly(struct trace *trace, const char *kind, int64_t count, const char *detail)
{
    if (!count)
        return;

    struct anomaly added = {.kind = names_add(&trace->names, kind), .count = count};

    array_each (anomaly, &trace->anomalies) {
        if (anomaly->kind == added.kind) {
            anomaly->count += count;
            return;
        }
    }
    added.detail = names_add(&trace->names, detail);
    array_push(&trace->anomalies, added);
}

int64_t trace_anomaly_count(const struct trace *trace, const char *kind)
{
    array_each (anomaly, &trace->anomalies)
        if (!strcmp(trace_name(trace, anomaly->kind), kind))
            return anomaly->count;
    return 0;
}

void trace_set_meta(struct trace *trace, const char *key, const char *format, ...)
{
    va_list args;

    va_start(args, format);

    char *text = text_vformat(format, args);
    struct meta added = {.key = names_add(&trace->names, key)};

    va_end(args);
    added.value = names_add(&trace->names, text);
    free(text);
    array_each (meta, &trace->meta) {
        if (meta->key == added.key) {
            *meta = added;
            return;
        }
    }
    array_push(&trace->meta, added);
}

const char *trace_meta(const struct trace *trace, const char *key)
{
    array_each (meta, &trace->meta)
        if (!strcmp(trace_name(trace, meta->key), key))
            return trace_name(trace, meta->value);
    return NULL;
}

bool trace_capture_times(const struct trace *trace, int64_t *from_ns, int64_t *until_ns)
{
    const char *from = trace_meta(trace, META_CAPTURE_FROM_NS);
    const char *until = trace_meta(trace, META_CAPTURE_UNTIL_NS);

    return from && until &&
           integer_parse(from, -TRACE_TIME_LIMIT_NS, TRACE_TIME_LIMIT_NS, from_ns) &&
           integer_parse(until, -TRACE_TIME_LIMIT_NS, TRACE_TIME_LIMIT_NS, until_ns);
}

uint32_t trace_call_at(const struct trace *trace, int64_t time_ns)
{
    return LEADING(trace->calls.count, trace->calls.items[at].start_ns < time_ns);
}

bool trace_has_collectives(const struct trace *trace)
{
    array_each (op, &trace->ops)
        if (op_is_collective(op))
            return true;
    return false;
}
