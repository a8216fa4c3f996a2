#include "trace/import/builder.h"

#include <assert.h>
#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "trace/callname.h"
#include "trace/demangle.h"

/* Far enough for any clock since 1970, and near enough that differences cannot overflow. */
#define TIME_BOUND_NS (INT64_MAX / 2)

void builder_start(struct import_builder *builder, const char *producer, struct error *err)
{
    *builder = (struct import_builder){.trace = trace_new(), .err = err};
    trace_set_meta(builder->trace, META_PRODUCER, "%s", producer);
}

void builder_free(struct import_builder *builder)
{
    trace_free(builder->trace);
    builder->trace = NULL;
    host_events_free(&builder->host_events);
    array_free(&builder->syncs);
    array_free(&builder->api_names);
    map_free(&builder->launch_shapes);
    map_free(&builder->processes);
    map_free(&builder->threads);
    map_free(&builder->devices);
    map_free(&builder->streams);
    map_free(&builder->streams_by_id);
    map_free(&builder->demangled);
}

uint32_t builder_find_process(const struct import_builder *builder, int64_t pid)
{
    return map_get(&builder->processes, pid, 0);
}

uint32_t builder_process(struct import_builder *builder, int64_t pid)
{
    uint32_t index = builder_find_process(builder, pid);

    if (index != NONE)
        return index;
    index = builder->trace->processes.count;
    array_push(&builder->trace->processes, (struct process){.pid = pid, .rank = -1});
    map_put(&builder->processes, pid, 0, index);
    return index;
}

uint32_t builder_find_thread(const struct import_builder *builder, uint32_t process, int64_t tid)
{
    return map_get(&builder->threads, process, tid);
}

uint32_t builder_thread(struct import_builder *builder, uint32_t process, int64_t tid)
{
    uint32_t index = builder_find_thread(builder, process, tid);

    if (index != NONE)
        return index;
    index = builder->trace->threads.count;
    array_push(&builder->trace->threads, (struct thread){.tid = tid, .process = process});
    array_push(&builder->host_events.threads, (struct thread_events){0});
    map_put(&builder->threads, process, tid, index);
    return index;
}

uint32_t builder_device(struct import_builder *builder, uint32_t process, int32_t ordinal)
{
    uint32_t index = map_get(&builder->devices, process, ordinal);

    if (index != NONE)
        return index;
    index = builder->trace->devices.count;

    struct device device = {.process = process, .ordinal = ordinal, .gpu = index};

    array_push(&builder->trace->devices, device);
    map_put(&builder->devices, process, ordinal, index);
    return index;
}

/* Context ids have 32 bits. */
static uint64_t context_key(uint32_t device, int64_t context)
{
    return (uint64_t)device << 32 | (uint32_t)context;
}

uint32_t builder_find_stream(const struct import_builder *builder, uint32_t device, int64_t context,
                             int64_t id)
{
    return map_get(&builder->streams, context_key(device, context), id);
}

uint32_t builder_stream(struct import_builder *builder, uint32_t device, int64_t context,
                        int64_t id)
{
    uint32_t index = builder_find_stream(builder, device, context, id);

    if (index != NONE)
        return index;
    index = builder->trace->streams.count;

    struct stream stream = {.id = id, .context = context, .device = device};

    array_push(&builder->trace->streams, stream);
    map_put(&builder->streams, context_key(device, context), id, index);
    map_put(&builder->streams_by_id, builder->trace->devices.items[device].process, id, index);
    return index;
}

bool builder_accepts(struct import_builder *builder, int64_t start_ns, int64_t end_ns)
{
    if (end_ns < start_ns)
        builder->anomalies.counts[ANOMALY_NEGATIVE_DURATION]++;
    else if (start_ns < -TIME_BOUND_NS || end_ns > TIME_BOUND_NS)
        builder->anomalies.counts[ANOMALY_BAD_TIME]++;
    else
        return true;
    return false;
}

/* Profilers leave a kernel's name mangled when it is too long for their demangler. */
static uint32_t name_demangle(struct import_builder *builder, uint32_t name)
{
    if (!text_starts(trace_name(builder->trace, name), "_Z"))
        return name;

    uint32_t plain = map_get(&builder->demangled, name, 0);

    if (plain != NONE)
        return plain;
    plain = names_add_demangled(&builder->trace->names, trace_name(builder->trace, name));
    memory_check(plain == NONE);
    map_put(&builder->demangled, name, 0, plain);
    return plain;
}

void builder_add_op(struct import_builder *builder, struct op op, const struct shape *shape)
{
    assert(op.start_ns <= op.end_ns && op.stream < builder->trace->streams.count);
    op.name = name_demangle(builder, op.name);
    op.shape = trace_add_shape(builder->trace, shape);

    array_push(&builder->trace->ops, op);
}

static const struct api_name *api_name_find(struct import_builder *builder, uint32_t name)
{
    while (builder->api_names.count <= name)
        array_push(&builder->api_names, (struct api_name){0});

    struct api_name *api = &builder->api_names.items[name];
    const char *text = trace_name(builder->trace, name);

    if (!api->canonical) {
        struct call_name canonical = call_name_canonical(text);

        api->canonical = names_add(&builder->trace->names, canonical.text);
        api->role = call_name_role(canonical.text);
        api->driver = text_starts(text, "cu") && isupper((unsigned char)text[2]);
    }
    return api;
}

void builder_add_call(struct import_builder *builder, struct call call, bool failed)
{
    const struct api_name *api = api_name_find(builder, call.name);

    assert(call.start_ns <= call.end_ns && call.thread < builder->trace->threads.count);
    call.role = failed ? CALL_OTHER : api->role;
    array_push(&builder->trace->calls, call);
}

void builder_add_host_event(struct import_builder *builder, uint32_t thread,
                            struct host_event event, bool python)
{
    struct thread_events *events = &builder->host_events.threads.items[thread];
    host_event_array *own = python ? &events->python : &events->framework;

    array_push(own, event);
}

void builder_add_launch_shape(struct import_builder *builder, uint32_t process, int64_t correlation,
                              const struct shape *shape)
{
    map_put(&builder->launch_shapes, process, correlation, trace_add_shape(builder->trace, shape));
}
