/* The first half of this file reads the tables that say what happened. The second reads those that
 * describe the machine, and keeps only the threads and streams that did something. */
#include "trace/import/nsys/nsys.h"

#include <stdio.h>
#include <string.h>

#include "base/number.h"
#include "base/text.h"
#include "trace/import/limits.h"
#include "trace/import/nsys/callchains.h"
#include "trace/import/nsys/file.h"
#include "trace/import/refusal.h"

#define ACTIVITY "CUPTI_ACTIVITY_KIND_"

/* Every table of the GPU's side is read with these columns first. */
#define GPU_COLUMNS "deviceId contextId streamId correlationId globalPid "
#define OP_COLUMNS "start! end! " GPU_COLUMNS

enum {
    START,
    END,
    DEVICE,
    CONTEXT,
    STREAM,
    CORRELATION,
    PID,
    OWN /* the first of a table's own */
};

struct nsys {
    struct import_builder *builder;
    struct nsys_file file;
    struct names strings;  /* all of the file's */
    struct map string_ids; /* to those */
    struct map repaired;   /* the ids of those that were not valid text */
    struct map names;      /* from a string's id to its name in the trace */
    struct callchains callchains;
};

/* An id of a process or a thread holds a machine, a pid and a tid, the last two in 24 bits each. */
static int64_t global_pid(int64_t id)
{
    return id >> 24 & 0xffffff;
}

static int64_t global_tid(int64_t id)
{
    return id & 0xffffff;
}

/* A name that is too long fills the error, which stops the reading after this row. */
static uint32_t name_add(struct nsys *nsys, const char *text, size_t size)
{
    if (size <= LIMIT_NAME_BYTES)
        return names_add_bytes(&nsys->builder->trace->names, text, size);
    error_set(nsys->builder->err, STATUS_INPUT, "a name is longer than the limit of %d MiB",
              LIMIT_NAME_BYTES >> 20);
    return 0;
}

/* The trace's name for the text in COLUMN, or 0 if there is none. */
static uint32_t nsys_text(struct nsys *nsys, sqlite3_stmt *row, int column)
{
    const char *text = (const char *)sqlite3_column_text(row, column);

    return text ? name_add(nsys, text, sqlite3_column_bytes(row, column)) : 0;
}

/* The same for the string whose id is in COLUMN. */
static uint32_t nsys_name(struct nsys *nsys, sqlite3_stmt *row, int column)
{
    int64_t id = row_integer(row, column, 0, INT64_MAX, UNKNOWN);
    uint32_t name = map_get(&nsys->names, id, 0), string;

    if (name != NONE)
        return name;
    string = map_get(&nsys->string_ids, id, 0);
    if (string == NONE)
        return 0;

    const char *text = names_get(&nsys->strings, string);

    /* Others do not count: a sound export holds the environment as one string with NULs in it. */
    nsys->builder->anomalies.counts[ANOMALY_BAD_TEXT] += map_get(&nsys->repaired, id, 0) != NONE;
    name = name_add(nsys, text, strlen(text));
    map_put(&nsys->names, id, 0, name);
    return name;
}

static void string_read(void *context, sqlite3_stmt *row)
{
    struct nsys *nsys = context;
    int64_t id = row_integer(row, 0, 0, INT64_MAX, UNKNOWN);
    const char *text = (const char *)sqlite3_column_text(row, 1);

    if (id == UNKNOWN || !text)
        return;

    size_t size = sqlite3_column_bytes(row, 1);
    uint32_t string = names_add_bytes(&nsys->strings, text, size);

    map_put(&nsys->string_ids, id, 0, string);
    if (strlen(names_get(&nsys->strings, string)) != size)
        map_put(&nsys->repaired, id, 0, true);
}

static bool times_get(struct import_builder *builder, sqlite3_stmt *row, int64_t *start_ns,
                      int64_t *end_ns)
{
    *start_ns = row_integer(row, START, INT64_MIN, INT64_MAX, INT64_MIN);
    *end_ns = row_integer(row, END, INT64_MIN, INT64_MAX, INT64_MAX);
    return builder_accepts(builder, *start_ns, *end_ns);
}

static uint32_t count_get(sqlite3_stmt *row, int column)
{
    return row_integer(row, column, 0, UINT32_MAX, 0);
}

/* An id of CUPTI's, which writes "none" as 32 ones. */
static int64_t id_get(sqlite3_stmt *row, int column)
{
    int64_t id = row_integer(row, column, 0, INT64_MAX, UNKNOWN);

    return id == UINT32_MAX ? UNKNOWN : id;
}

static uint32_t process_get(struct nsys *nsys, sqlite3_stmt *row, int column)
{
    return builder_process(nsys->builder, global_pid(sqlite3_column_int64(row, column)));
}

static uint32_t thread_get(struct nsys *nsys, sqlite3_stmt *row, int column)
{
    return builder_thread(nsys->builder, process_get(nsys, row, column),
                          global_tid(sqlite3_column_int64(row, column)));
}

/* Completes OP from the columns that all ops have, and adds it. */
static void op_add(struct nsys *nsys, sqlite3_stmt *row, struct op op, const struct shape *shape)
{
    struct import_builder *builder = nsys->builder;
    int64_t ordinal = row_integer(row, DEVICE, 0, INT32_MAX, UNKNOWN);
    int64_t id = row_integer(row, STREAM, 0, INT64_MAX, UNKNOWN);

    if (!times_get(builder, row, &op.start_ns, &op.end_ns))
        return;
    builder->anomalies.counts[ANOMALY_NO_STREAM] += ordinal == UNKNOWN || id == UNKNOWN;
    builder->anomalies.counts[ANOMALY_NO_NAME] += !op.name;
    op.correlation = row_integer(row, CORRELATION, 0, INT64_MAX, 0);
    op.stream = builder_stream(
        builder, builder_device(builder, process_get(nsys, row, PID), MAX(ordinal, 0)),
        count_get(row, CONTEXT), MAX(id, 0));
    builder_add_op(builder, op, shape);
}

#define KERNEL_COLUMNS                                                                             \
    OP_COLUMNS "demangledName shortName gridX gridY gridZ blockX blockY blockZ clusterX clusterY " \
               "clusterZ registersPerThread staticSharedMemory dynamicSharedMemory launchType"

static void kernel_read(void *context, sqlite3_stmt *row)
{
    enum {
        NAME = OWN,
        SHORT_NAME,
        GRID,
        BLOCK = GRID + 3,
        CLUSTER = BLOCK + 3,
        REGISTERS = CLUSTER + 3,
        STATIC_SHARED,
        DYNAMIC_SHARED,
        LAUNCH_TYPE,
        COOPERATIVE = 2, /* on one device; 3 is on several */
    };
    int64_t shared_bytes = (int64_t)count_get(row, STATIC_SHARED) + count_get(row, DYNAMIC_SHARED);
    struct shape shape = {
        .registers = count_get(row, REGISTERS),
        .shared_bytes = MIN(shared_bytes, UINT32_MAX),
        .flags =
            row_integer(row, LAUNCH_TYPE, COOPERATIVE, COOPERATIVE + 1, 0) ? SHAPE_COOPERATIVE : 0,
    };
    struct op op = OP_BLANK;

    for (int i = 0; i < 3; i++) {
        shape.grid[i] = count_get(row, GRID + i);
        shape.block[i] = count_get(row, BLOCK + i);
        shape.cluster[i] = count_get(row, CLUSTER + i);
    }
    op.kind = OP_KERNEL;
    op.name = nsys_name(context, row, NAME);
    if (!op.name)
        op.name = nsys_name(context, row, SHORT_NAME);
    op_add(context, row, op, &shape);
}

/* CUPTI's kinds of copy, where A is an array on the device. The last three are migrations. */
static const enum direction copy_kinds[] = {
    DIRECTION_NONE, DIRECTION_HTOD, DIRECTION_DTOH, DIRECTION_HTOD, DIRECTION_DTOH,
    DIRECTION_DTOD, DIRECTION_DTOD, DIRECTION_DTOD, DIRECTION_DTOD, DIRECTION_HTOH,
    DIRECTION_PEER, DIRECTION_HTOD, DIRECTION_DTOH, DIRECTION_DTOD,
};

static const char *const memory_kinds[] = {"Pageable", "Pinned", "Device",  "Array",
                                           "Managed",  "Device", "Managed", "Unknown"};

enum {
    FIRST_MIGRATION = 11,
    PAGEABLE = 0,
    UNKNOWN_MEMORY = LENGTH(memory_kinds) - 1,
};

/* Copies and sets are named as the PyTorch profiler names them. */
static void copy_read(void *context, sqlite3_stmt *row)
{
    struct nsys *nsys = context;
    int kind = row_integer(row, OWN + 1, 0, LENGTH(copy_kinds) - 1, 0);
    int from = row_integer(row, OWN + 2, 0, UNKNOWN_MEMORY, UNKNOWN_MEMORY);
    int to = row_integer(row, OWN + 3, 0, UNKNOWN_MEMORY, UNKNOWN_MEMORY);
    struct shape shape = {
        .bytes = row_integer(row, OWN, 0, INT64_MAX, 0),
        .direction = copy_kinds[kind],
        .flags = from == PAGEABLE || to == PAGEABLE ? SHAPE_PAGEABLE : 0,
    };
    struct op op = OP_BLANK;
    char name[64];

    op.kind = OP_COPY;
    if (kind >= FIRST_MIGRATION && !count_get(row, STREAM)) {
        op.flags = OP_MIGRATION;
        snprintf(name, sizeof name, "Migration %s", direction_names[shape.direction]);
    } else {
        snprintf(name, sizeof name, "Memcpy %s (%s -> %s)", direction_names[shape.direction],
                 memory_kinds[from], memory_kinds[to]);
    }
    op.name = name_add(nsys, name, strlen(name));
    op_add(nsys, row, op, &shape);
}

static void set_read(void *context, sqlite3_stmt *row)
{
    struct op op = OP_BLANK;
    char name[64];

    snprintf(name, sizeof name, "Memset (%s)",
             memory_kinds[row_integer(row, OWN + 1, 0, UNKNOWN_MEMORY, UNKNOWN_MEMORY)]);
    op.kind = OP_SET;
    op.name = name_add(context, name, strlen(name));
    op_add(context, row, op, &(struct shape){.bytes = row_integer(row, OWN, 0, INT64_MAX, 0)});
}

static void graph_read(void *context, sqlite3_stmt *row)
{
    struct op op = OP_BLANK;
    char name[64];

    snprintf(name, sizeof name, "Graph %u", count_get(row, OWN));
    op.kind = OP_GRAPH;
    op.name = name_add(context, name, strlen(name));
    op_add(context, row, op, &(struct shape){0});
}

/* A frame whose symbol is unresolved may be of CUDA's runtime, linked into the program. */
static void callchain_read(void *context, sqlite3_stmt *row)
{
    enum {
        ID,
        DEPTH,
        MODULE,
        SYMBOL,
        UNRESOLVED
    };
    struct nsys *nsys = context;
    struct callchain_row frame = {
        .id = row_integer(row, ID, 0, INT64_MAX, UNKNOWN),
        .depth = row_integer(row, DEPTH, 0, INT32_MAX, NONE),
        .module = nsys_name(nsys, row, MODULE),
    };

    if (frame.id == UNKNOWN || frame.depth == NONE || count_get(row, UNRESOLVED) ||
        !callchains_want(&nsys->callchains, nsys->builder->trace, frame.module))
        return;
    frame.function = nsys_name(nsys, row, SYMBOL);
    array_push(&nsys->callchains.rows, frame);
}

static void call_read(void *context, sqlite3_stmt *row)
{
    enum {
        THREAD = END + 1,
        ID,
        NAME,
        RESULT,
        CALLCHAIN
    };
    struct nsys *nsys = context;
    struct call call = CALL_BLANK;

    if (!times_get(nsys->builder, row, &call.start_ns, &call.end_ns))
        return;
    call.correlation = row_integer(row, ID, 0, INT64_MAX, 0);
    call.name = nsys_name(nsys, row, NAME);
    call.thread = thread_get(nsys, row, THREAD);
    call.stack =
        callchains_find(&nsys->callchains, row_integer(row, CALLCHAIN, 0, INT64_MAX, UNKNOWN));
    nsys->builder->anomalies.counts[ANOMALY_NO_NAME] += !call.name;
    builder_add_call(nsys->builder, call, row_integer(row, RESULT, INT64_MIN, INT64_MAX, 0));
}

/* A record, wait, sync or query. Which of them is for its call to say: the values of `syncType`
 * change from release to release, and contradict the file's own list of them. */
static void sync_read(void *context, sqlite3_stmt *row)
{
    struct nsys *nsys = context;
    struct sync_activity sync = SYNC_ACTIVITY_BLANK;

    sync.process = process_get(nsys, row, PID);
    sync.correlation = row_integer(row, CORRELATION, 0, INT64_MAX, 0);
    sync.start_ns = row_integer(row, START, 0, TRACE_TIME_LIMIT_NS, 0);
    sync.end_ns = row_integer(row, END, 0, TRACE_TIME_LIMIT_NS, TRACE_TIME_LIMIT_NS);
    sync.ordinal = row_integer(row, DEVICE, 0, INT32_MAX, UNKNOWN);
    sync.context = count_get(row, CONTEXT);
    sync.stream = id_get(row, STREAM);
    sync.event = id_get(row, OWN);
    sync.serial = id_get(row, OWN + 1) ? id_get(row, OWN + 1) : UNKNOWN;
    array_push(&nsys->builder->syncs, sync);
}

/* A range belongs to the thread that began it, wherever it ended. */
static void range_read(void *context, sqlite3_stmt *row)
{
    enum {
        TYPE = END + 1,
        THREAD,
        TEXT,
        TEXT_ID
    };
    enum {
        PUSH_POP = 59,
        START_END = 60,
        EXTENDED_PUSH_POP = 70,
        EXTENDED_START_END = 71
    };
    struct nsys *nsys = context;
    struct annotation range;
    int64_t type = row_integer(row, TYPE, 0, INT64_MAX, UNKNOWN);
    bool ends = sqlite3_column_type(row, END) != SQLITE_NULL;

    if (type != PUSH_POP && type != START_END && type != EXTENDED_PUSH_POP &&
        type != EXTENDED_START_END && (type != UNKNOWN || !ends))
        return;
    nsys->builder->anomalies.counts[ANOMALY_OPEN_RANGE] += !ends;
    if (!ends || !times_get(nsys->builder, row, &range.start_ns, &range.end_ns))
        return;
    range.name = nsys_text(nsys, row, TEXT);
    if (!range.name)
        range.name = nsys_name(nsys, row, TEXT_ID);
    range.thread = thread_get(nsys, row, THREAD);
    array_push(&nsys->builder->trace->annotations, range);
}

static const struct {
    const char *table, *columns;
    row_reader *read;
} readers[] = {
    {ACTIVITY "KERNEL", KERNEL_COLUMNS, kernel_read},
    {ACTIVITY "MEMCPY", OP_COLUMNS "bytes copyKind srcKind dstKind", copy_read},
    {ACTIVITY "MEMSET", OP_COLUMNS "bytes memKind", set_read},
    {ACTIVITY "GRAPH_TRACE", OP_COLUMNS "graphId", graph_read},
    {ACTIVITY "RUNTIME", "start! end! globalTid correlationId nameId returnValue callchainId",
     call_read},
    {ACTIVITY "CUDA_EVENT", "start end " GPU_COLUMNS "eventId eventSyncId", sync_read},
    {ACTIVITY "SYNCHRONIZATION", "start end " GPU_COLUMNS "eventId eventSyncId", sync_read},
    {"NVTX_EVENTS", "start! end! eventType globalTid text textId", range_read},
};

/* Reads the tables that the others refer to. */
static int references_read(struct nsys *nsys)
{
    if (nsys_file_each_row(&nsys->file, "StringIds", "id! value!", string_read, nsys) ||
        nsys_file_each_row(&nsys->file, "CUDA_CALLCHAINS", "id stackDepth module symbol unresolved",
                           callchain_read, nsys))
        return -1;
    callchains_build(&nsys->callchains, nsys->builder->trace);
    return 0;
}

static int format_check(const struct nsys_file *file)
{
    if (nsys_file_has(file, "StringIds"))
        return 0;
    if (nsys_file_has(file, "StringTable"))
        return error_set(file->err, STATUS_INPUT,
                         "it is an nvprof database, which weir does not read; profile with Nsight "
                         "Systems or `weir record`");
    if (nsys_file_has(file, "rocpd_op"))
        return error_set(file->err, STATUS_INPUT, "it is an rpd database " OF_ROCM);
    for (uint32_t i = 0; i < names_count(&file->tables); i++)
        if (text_starts(names_get(&file->tables, i), "rocpd_"))
            return error_set(file->err, STATUS_INPUT, "it is a rocprof database " OF_ROCM);
    return error_set(file->err, STATUS_INPUT,
                     "it is an SQLite database, but neither a weir trace nor an export of Nsight "
                     "Systems: it has no table StringIds");
}

/* The tables that describe the machine. */

enum {
    WARP_THREADS = 32,
    GPU_INFO_LIMIT = 4096 /* of one machine */
};

struct nsys_gpu {
    struct device properties;
    uint32_t uuid; /* name */
};

struct target_info {
    struct nsys *nsys;
    ARRAY(struct nsys_gpu) gpus;
    struct map by_id, by_ordinal; /* to a GPU */
    struct map visible;           /* (pid, ordinal) to a GPU's id */
    struct map streams;           /* (pid and context, id) to a stream */
};

static void origin_read(void *context, sqlite3_stmt *row)
{
    struct target_info *target = context;

    target->nsys->builder->base_ns = row_integer(row, 0, 0, INT64_MAX, 0);
}

static void host_read(void *context, sqlite3_stmt *row)
{
    struct nsys *nsys = ((struct target_info *)context)->nsys;
    const char *key = (const char *)sqlite3_column_text(row, 0);

    if (key && !strcasecmp(key, "Hostname"))
        array_each (process, &nsys->builder->trace->processes)
            process->host = nsys_text(nsys, row, 1);
}

#define GPU_INFO_COLUMNS                                                                           \
    "id cuDevice name uuid totalMemory memoryBandwidth l2CacheSize computeMajor computeMinor "     \
    "smCount asyncEngines maxWarpsPerSm maxBlocksPerSm maxRegistersPerSm maxShmemPerSm"

static void gpu_read(void *context, sqlite3_stmt *row)
{
    struct target_info *target = context;
    struct nsys_gpu gpu = {.uuid = nsys_text(target->nsys, row, 3)};
    struct device *device = &gpu.properties;
    int64_t *const sizes[] = {&device->memory_bytes, &device->memory_bytes_per_s,
                              &device->l2_bytes};
    uint32_t *const counts[] = {&device->compute_major,    &device->compute_minor,
                                &device->sm_count,         &device->copy_engines,
                                &device->threads_per_sm,   &device->blocks_per_sm,
                                &device->registers_per_sm, &device->shared_bytes_per_sm};
    uint32_t index = target->gpus.count;
    int column = 4;

    device->name = nsys_text(target->nsys, row, 2);
    for (size_t i = 0; i < LENGTH(sizes); i++)
        *sizes[i] = row_integer(row, column++, 0, INT64_MAX, 0);
    for (size_t i = 0; i < LENGTH(counts); i++)
        *counts[i] = row_integer(row, column++, 0, UINT32_MAX / WARP_THREADS, 0);
    device->threads_per_sm *= WARP_THREADS;
    if (index == GPU_INFO_LIMIT)
        return;
    array_push(&target->gpus, gpu);
    map_put(&target->by_id, row_integer(row, 0, 0, INT32_MAX, UNKNOWN), 0, index);
    map_put(&target->by_ordinal, row_integer(row, 1, 0, INT32_MAX, UNKNOWN), 0, index);
}

static void visible_read(void *context, sqlite3_stmt *row)
{
    struct target_info *target = context;

    map_put(&target->visible, sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1),
            row_integer(row, 2, 0, INT32_MAX, NONE));
}

/* An op's device is CUDA's ordinal, which depends on what was visible to its process. Newer exports
 * say which GPU that was. */
static uint32_t gpu_find(const struct target_info *target, const struct device *device)
{
    int64_t pid = target->nsys->builder->trace->processes.items[device->process].pid;
    uint32_t id = map_get(&target->visible, pid, device->ordinal);
    uint32_t gpu = id != NONE ? map_get(&target->by_id, id, 0)
                              : map_get(&target->by_ordinal, device->ordinal, 0);

    return gpu != NONE ? gpu : map_get(&target->by_id, device->ordinal, 0);
}

/* FIRSTS gives the first device of each GPU, or of each ordinal whose GPU is unknown. */
static void device_describe(const struct target_info *target, struct device *device,
                            struct map *firsts)
{
    struct import_builder *builder = target->nsys->builder;
    uint32_t gpu = gpu_find(target, device);
    int64_t key = gpu == NONE ? device->ordinal : UNKNOWN;
    uint32_t first = map_get(firsts, gpu, key);
    struct device described = {0};
    char meta[32];

    if (target->gpus.count) {
        described = target->gpus.items[gpu == NONE ? 0 : gpu].properties;
        builder->anomalies.counts[ANOMALY_ASSUMED_DEVICE] += gpu == NONE;
    }
    described.process = device->process;
    described.ordinal = device->ordinal;
    described.gpu = first == NONE ? device->gpu : first;
    *device = described;
    if (first != NONE)
        return;
    snprintf(meta, sizeof meta, META_GPU_UUID "%u", device->gpu);
    if (gpu != NONE && target->gpus.items[gpu].uuid)
        trace_set_meta(builder->trace, meta, "%s",
                       trace_name(builder->trace, target->gpus.items[gpu].uuid));
    map_put(firsts, gpu, key, device->gpu);
}

static void devices_describe(const struct target_info *target)
{
    struct map firsts = {0};

    array_each (device, &target->nsys->builder->trace->devices)
        device_describe(target, device, &firsts);
    map_free(&firsts);
}

static uint64_t context_key(int64_t pid, int64_t context)
{
    return (uint64_t)pid << 32 | (uint32_t)context;
}

/* A stream on which events are only recorded or awaited has a kind too. */
static void streams_index(struct target_info *target)
{
    struct import_builder *builder = target->nsys->builder;
    const struct trace *trace = builder->trace;

    array_each (sync, &builder->syncs)
        if (sync->stream != UNKNOWN && sync->ordinal != UNKNOWN &&
            map_get(&builder->streams_by_id, sync->process, sync->stream) == NONE)
            builder_stream(builder, builder_device(builder, sync->process, sync->ordinal),
                           sync->context, sync->stream);
    array_each (stream, &trace->streams) {
        int64_t pid = trace->processes.items[trace->devices.items[stream->device].process].pid;

        map_put(&target->streams, context_key(pid, stream->context), stream->id,
                array_index(&trace->streams, stream));
    }
}

static void stream_read(void *context, sqlite3_stmt *row)
{
    static const uint8_t kinds[] = {STREAM_NON_BLOCKING, STREAM_BLOCKING, STREAM_NON_BLOCKING,
                                    STREAM_LEGACY};
    struct target_info *target = context;
    uint64_t key = context_key(sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1));
    uint32_t index = map_get(&target->streams, key, sqlite3_column_int64(row, 2));

    if (index != NONE) {
        struct stream *stream = &target->nsys->builder->trace->streams.items[index];

        stream->kind = kinds[row_integer(row, 3, 0, LENGTH(kinds) - 1, 0)];
        /* Stored without its sign. */
        stream->priority = (int32_t)row_integer(row, 4, INT32_MIN, UINT32_MAX, 0);
    }
}

static void thread_read(void *context, sqlite3_stmt *row)
{
    struct nsys *nsys = ((struct target_info *)context)->nsys;
    struct trace *trace = nsys->builder->trace;
    int64_t id = sqlite3_column_int64(row, 0);
    uint32_t process = builder_find_process(nsys->builder, global_pid(id));
    uint32_t thread = builder_find_thread(nsys->builder, process, global_tid(id));

    if (thread == NONE)
        return;

    uint32_t name = nsys_name(nsys, row, 1);

    trace->threads.items[thread].name = name;
    if (global_tid(id) == global_pid(id))
        trace->processes.items[process].program = name;
}

static int nsys_describe(struct nsys *nsys)
{
    struct target_info target = {.nsys = nsys};
    struct nsys_file *file = &nsys->file;

    streams_index(&target);

    bool failed =
        nsys_file_each_row(file, "TARGET_INFO_SESSION_START_TIME", "utcEpochNs", origin_read,
                           &target) ||
        nsys_file_each_row(file, "TARGET_INFO_SYSTEM_ENV", "name value", host_read, &target) ||
        nsys_file_each_row(file, "TARGET_INFO_GPU", GPU_INFO_COLUMNS, gpu_read, &target) ||
        nsys_file_each_row(file, "TARGET_INFO_CUDA_DEVICE", "pid cudaId gpuId", visible_read,
                           &target) ||
        nsys_file_each_row(file, "TARGET_INFO_CUDA_STREAM",
                           "processId contextId streamId flag priority", stream_read, &target) ||
        nsys_file_each_row(file, "ThreadNames", "globalTid nameId", thread_read, &target);

    devices_describe(&target);
    array_free(&target.gpus);
    map_free(&target.by_id);
    map_free(&target.by_ordinal);
    map_free(&target.visible);
    map_free(&target.streams);
    return failed ? -1 : 0;
}

int nsys_read(struct import_builder *builder, const char *path, struct progress *progress)
{
    struct nsys nsys = {.builder = builder};
    int rc =
        nsys_file_open(&nsys.file, path, progress, builder->err) ? -1 : format_check(&nsys.file);

    if (!rc)
        rc = references_read(&nsys);
    for (size_t i = 0; !rc && i < LENGTH(readers); i++)
        rc = nsys_file_each_row(&nsys.file, readers[i].table, readers[i].columns, readers[i].read,
                                &nsys);
    if (!rc)
        rc = nsys_describe(&nsys);
    nsys_file_close(&nsys.file);
    names_free(&nsys.strings);
    map_free(&nsys.string_ids);
    map_free(&nsys.repaired);
    map_free(&nsys.names);
    callchains_free(&nsys.callchains);
    return rc;
}
