/* The tables of Nsight Systems that describe the machine. They list all of its threads and streams,
 * of which only those that did something are taken. */
#include <stdio.h>

#include "base/number.h"
#include "trace/import/nsys/nsys.h"

enum {
    WARP_THREADS = 32,
    CARD_LIMIT = 4096 /* of one machine */
};

struct card {
    struct device properties;
    uint32_t uuid; /* name */
};

struct target {
    struct nsys *nsys;
    ARRAY(struct card) cards;
    struct map by_id, by_ordinal; /* to a card */
    struct map visible;           /* (pid, ordinal) to a card's id */
    struct map streams;           /* (pid and context, id) to a stream */
};

static int origin_read(void *context, sqlite3_stmt *row)
{
    struct target *target = context;

    target->nsys->draft->base_ns = row_integer(row, 0, 0, INT64_MAX, 0);
    return 0;
}

#define CARD_COLUMNS                                                                               \
    "id cuDevice name uuid totalMemory memoryBandwidth l2CacheSize computeMajor computeMinor "     \
    "smCount asyncEngines maxWarpsPerSm maxBlocksPerSm maxRegistersPerSm maxShmemPerSm"

static int card_read(void *context, sqlite3_stmt *row)
{
    struct target *target = context;
    struct card card = {.uuid = nsys_text(target->nsys, row, 3)};
    struct device *device = &card.properties;
    int64_t *const sizes[] = {&device->memory_bytes, &device->memory_bytes_per_s,
                              &device->l2_bytes};
    uint32_t *const counts[] = {&device->compute_major,    &device->compute_minor,
                                &device->sm_count,         &device->copy_engines,
                                &device->threads_per_sm,   &device->blocks_per_sm,
                                &device->registers_per_sm, &device->shared_bytes_per_sm};
    uint32_t index = target->cards.count;
    int column = 4;

    device->name = nsys_text(target->nsys, row, 2);
    for (size_t i = 0; i < LENGTH(sizes); i++)
        *sizes[i] = row_integer(row, column++, 0, INT64_MAX, 0);
    for (size_t i = 0; i < LENGTH(counts); i++)
        *counts[i] = row_integer(row, column++, 0, UINT32_MAX / WARP_THREADS, 0);
    device->threads_per_sm *= WARP_THREADS;
    if (index == CARD_LIMIT)
        return 0;
    if (device->name == NONE || card.uuid == NONE || array_push(&target->cards, card) ||
        map_put(&target->by_id, row_integer(row, 0, 0, INT32_MAX, UNKNOWN), 0, index) ||
        map_put(&target->by_ordinal, row_integer(row, 1, 0, INT32_MAX, UNKNOWN), 0, index))
        return error_memory(target->nsys->draft->err);
    return 0;
}

static int visible_read(void *context, sqlite3_stmt *row)
{
    struct target *target = context;

    if (map_put(&target->visible, sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1),
                row_integer(row, 2, 0, INT32_MAX, NONE)))
        return error_memory(target->nsys->draft->err);
    return 0;
}

/* An op's device is CUDA's ordinal, which depends on what was visible to its process. Newer exports
 * say which card that was. */
static uint32_t card_find(const struct target *target, const struct device *device)
{
    int64_t pid = target->nsys->draft->trace->processes.items[device->process].pid;
    uint32_t id = map_get(&target->visible, pid, device->ordinal);
    uint32_t card = id != NONE ? map_get(&target->by_id, id, 0)
                               : map_get(&target->by_ordinal, device->ordinal, 0);

    return card != NONE ? card : map_get(&target->by_id, device->ordinal, 0);
}

/* FIRSTS gives the first device of each card, or without a card of each ordinal. */
static int device_describe(const struct target *target, struct device *device, struct map *firsts)
{
    struct draft *draft = target->nsys->draft;
    uint32_t card = card_find(target, device);
    int64_t key = card == NONE ? device->ordinal : UNKNOWN;
    uint32_t first = map_get(firsts, card, key);
    struct device described = {0};
    char meta[32];

    if (target->cards.count) {
        described = target->cards.items[card == NONE ? 0 : card].properties;
        draft->flaws.counts[FLAW_ASSUMED_DEVICE] += card == NONE;
    }
    described.process = device->process;
    described.ordinal = device->ordinal;
    described.gpu = first == NONE ? device->gpu : first;
    *device = described;
    if (first != NONE)
        return 0;
    snprintf(meta, sizeof meta, META_GPU_UUID "%u", device->gpu);
    if (card != NONE && target->cards.items[card].uuid &&
        trace_set_meta(draft->trace, meta, "%s",
                       trace_name(draft->trace, target->cards.items[card].uuid)))
        return -1;
    return map_put(firsts, card, key, device->gpu);
}

static int devices_describe(const struct target *target)
{
    struct map firsts = {0};
    int rc = 0;

    array_each (device, &target->nsys->draft->trace->devices)
        rc = rc ? rc : device_describe(target, device, &firsts);
    map_free(&firsts);
    return rc ? error_memory(target->nsys->draft->err) : 0;
}

static uint64_t context_key(int64_t pid, int64_t context)
{
    return (uint64_t)pid << 32 | (uint32_t)context;
}

/* A stream on which events are only recorded or awaited has a kind too. */
static int streams_index(struct target *target)
{
    struct draft *draft = target->nsys->draft;
    const struct trace *trace = draft->trace;

    array_each (note, &draft->notes)
        if (note->stream != UNKNOWN && note->ordinal != UNKNOWN &&
            map_get(&draft->streams_by_id, note->process, note->stream) == NONE &&
            draft_stream(draft, draft_device(draft, note->process, note->ordinal), note->context,
                         note->stream) == NONE)
            return -1;
    array_each (stream, &trace->streams) {
        int64_t pid = trace->processes.items[trace->devices.items[stream->device].process].pid;

        if (map_put(&target->streams, context_key(pid, stream->context), stream->id,
                    array_index(&trace->streams, stream)))
            return error_memory(draft->err);
    }
    return 0;
}

static int stream_read(void *context, sqlite3_stmt *row)
{
    static const uint8_t kinds[] = {STREAM_NON_BLOCKING, STREAM_BLOCKING, STREAM_NON_BLOCKING,
                                    STREAM_LEGACY};
    struct target *target = context;
    uint64_t key = context_key(sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1));
    uint32_t index = map_get(&target->streams, key, sqlite3_column_int64(row, 2));

    if (index != NONE) {
        struct stream *stream = &target->nsys->draft->trace->streams.items[index];

        stream->kind = kinds[row_integer(row, 3, 0, LENGTH(kinds) - 1, 0)];
        /* Stored without its sign. */
        stream->priority = (int32_t)row_integer(row, 4, INT32_MIN, UINT32_MAX, 0);
    }
    return 0;
}

static int thread_read(void *context, sqlite3_stmt *row)
{
    struct nsys *nsys = ((struct target *)context)->nsys;
    struct trace *trace = nsys->draft->trace;
    int64_t id = sqlite3_column_int64(row, 0);
    uint32_t process = draft_find_process(nsys->draft, global_pid(id));
    uint32_t thread = draft_find_thread(nsys->draft, process, global_tid(id));

    if (thread == NONE)
        return 0;

    uint32_t name = nsys_name(nsys, row, 1);

    if (name == NONE)
        return -1;
    trace->threads.items[thread].name = name;
    if (global_tid(id) == global_pid(id))
        trace->processes.items[process].program = name;
    return 0;
}

int nsys_describe(struct nsys *nsys)
{
    struct target target = {.nsys = nsys};
    struct foreign *file = &nsys->file;
    bool failed =
        foreign_each(file, "TARGET_INFO_SESSION_START_TIME", "utcEpochNs", origin_read, &target) ||
        foreign_each(file, "TARGET_INFO_GPU", CARD_COLUMNS, card_read, &target) ||
        foreign_each(file, "TARGET_INFO_CUDA_DEVICE", "pid cudaId gpuId", visible_read, &target) ||
        streams_index(&target) || devices_describe(&target) ||
        foreign_each(file, "TARGET_INFO_CUDA_STREAM", "processId contextId streamId flag priority",
                     stream_read, &target) ||
        foreign_each(file, "ThreadNames", "globalTid nameId", thread_read, &target);

    array_free(&target.cards);
    map_free(&target.by_id);
    map_free(&target.by_ordinal);
    map_free(&target.visible);
    map_free(&target.streams);
    return failed ? -1 : 0;
}
