/* Names, frames, devices, streams and threads. Only those that are used enter the trace. */
#include <inttypes.h>
#include <stdio.h>

#include "base/number.h"
#include "record/convert/source.h"
#include "trace/demangle.h"

static void name_define(struct source *source, const struct spool_name *record)
{
    uint32_t name = names_add_demangled(&source->trace->names, record->text);

    memory_check(name == NONE);
    map_put(&source->names, record->id, 0, name);
}

static void device_define(struct source *source, const struct spool_device *record,
                          const char *name)
{
    struct known_device known = {
        .index = NONE,
        .uuid = {record->uuid[0], record->uuid[1]},
        .device = {.process = source->process,
                   .ordinal = (int32_t)record->ordinal,
                   .name = names_add(&source->trace->names, name),
                   .memory_bytes = MAX(record->memory_bytes, 0),
                   .memory_bytes_per_s = MAX(record->memory_bytes_per_s, 0),
                   .l2_bytes = MAX(record->l2_bytes, 0),
                   .compute_major = record->compute_major,
                   .compute_minor = record->compute_minor,
                   .sm_count = record->sm_count,
                   .copy_engines = record->copy_engines,
                   .threads_per_sm = record->threads_per_sm,
                   .blocks_per_sm = record->blocks_per_sm,
                   .registers_per_sm = record->registers_per_sm,
                   .shared_bytes_per_sm = record->shared_bytes_per_sm},
    };

    array_push(&source->known_devices, known);
    map_put(&source->devices, record->ordinal, 0, source->known_devices.count - 1);
}

static void stream_define(struct source *source, const struct spool_stream *record)
{
    if (map_get(&source->streams, record->place.context, record->place.stream) != NONE)
        return;
    array_push(&source->known_streams, (struct known_stream){*record, NONE});
    map_put(&source->streams, record->place.context, record->place.stream,
            source->known_streams.count - 1);
}

static void frame_define(struct source *source, struct spool_frame frame)
{
    frame.file = source_name(source, frame.file);
    frame.function = source_name(source, frame.function);
    spool_stacks_add(&source->stacks, frame);
}

static void node_stack_define(struct spool_stacks *stacks, const struct spool_node_stack *record)
{
    map_put(&stacks->by_node, record->node, 0, spool_stacks_find(stacks, record->frame));
}

void source_define(struct source *source, const struct spool_record *record)
{
    const void *fields = record;

    switch (record->type) {
    case SPOOL_NAME:
        name_define(source, fields);
        return;
    case SPOOL_DEVICE:
        device_define(source, fields, ((const struct spool_device *)fields)->text);
        return;
    case SPOOL_STREAM:
        stream_define(source, fields);
        return;
    case SPOOL_FRAME:
        frame_define(source, *(const struct spool_frame *)fields);
        return;
    case SPOOL_NODE_STACK:
        node_stack_define(&source->stacks, fields);
        return;
    case SPOOL_COLLECTIVE:
        source_define_collective(source, fields);
        return;
    case SPOOL_OWN_CALL:
        map_put(&source->own_calls, ((const struct spool_own_call *)fields)->correlation, 0, 0);
        return;
    case SPOOL_GRAPH:
    case SPOOL_NODE:
    case SPOOL_DEPENDENCY:
    case SPOOL_CLONE:
        topologies_add(&source->topologies, record);
        return;
    default:
        return;
    }
}

uint32_t source_name(const struct source *source, uint32_t id)
{
    uint32_t name = map_get(&source->names, id, 0);

    return name == NONE ? 0 : name;
}

/* The UUID goes into `meta`, so that merging the traces of a job can tell shared GPUs too. */
static uint32_t gpu_of(struct source *source, const uint64_t uuid[2])
{
    struct gpu_numbers *gpus = source->gpus;
    uint32_t gpu = map_get(&gpus->by_uuid, uuid[0], uuid[1]);
    char key[32];

    if (gpu != NONE)
        return gpu;
    snprintf(key, sizeof key, META_GPU_UUID "%u", gpus->count);
    if (uuid[0] || uuid[1]) {
        map_put(&gpus->by_uuid, uuid[0], uuid[1], gpus->count);
        trace_set_meta(source->trace, key, "%016" PRIx64 "%016" PRIx64, be64toh(uuid[0]),
                       be64toh(uuid[1]));
    }
    return gpus->count++;
}

static uint32_t device_of(struct source *source, uint32_t ordinal)
{
    struct trace *trace = source->trace;

    if (map_get(&source->devices, ordinal, 0) == NONE)
        device_define(source, &(struct spool_device){.ordinal = ordinal}, "");

    struct known_device *known =
        &source->known_devices.items[map_get(&source->devices, ordinal, 0)];

    if (known->index == NONE) {
        known->device.gpu = gpu_of(source, known->uuid);
        array_push(&trace->devices, known->device);
        known->index = trace->devices.count - 1;
    }
    return known->index;
}

uint32_t source_stream(struct source *source, struct spool_place place, uint32_t device)
{
    stream_define(source, &(struct spool_stream){.place = place, .device = device});

    struct known_stream *known =
        &source->known_streams.items[map_get(&source->streams, place.context, place.stream)];

    if (known->index == NONE) {
        struct stream stream = {.id = place.stream,
                                .context = place.context,
                                .device = device_of(source, known->described.device),
                                .priority = known->described.priority,
                                .kind = known->described.kind % STREAM_KINDS};

        array_push(&source->trace->streams, stream);
        known->index = source->trace->streams.count - 1;
    }
    return known->index;
}

uint32_t source_thread(struct source *source, const struct spool_chunk *chunk)
{
    struct trace *trace = source->trace;
    uint32_t index = map_get(&source->threads, chunk->tid, 0);

    if (index != NONE)
        return index;

    struct thread thread = {.tid = chunk->tid,
                            .process = source->process,
                            .name = names_add(&trace->names, chunk->thread_name)};

    index = trace->threads.count;
    array_push(&trace->threads, thread);
    map_put(&source->threads, chunk->tid, 0, index);
    return index;
}
