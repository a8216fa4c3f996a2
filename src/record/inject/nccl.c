#include "record/inject/nccl.h"

#include <execinfo.h>
#include <link.h>
#include <pthread.h>
#include <string.h>

#include "base/text.h"
#include "record/inject/capture/collectives.h"
#include "record/inject/local.h"
#include "trace/trace.h"

enum {
    NESTING_LIMIT = 8,
    CALL_LIMIT = 1 << 16, /* for a group whose end is not seen */
    ALLOCATOR_DEPTH = 32, /* frames from a callback to the code that called CUDA */
};

/* Later versions have variants, such as ncclAllReduceConfig. The first that matches holds. Those
 * that move data stand at the index of their function. */
static const struct {
    const char *prefix;
    uint8_t function, kind;
} functions[] = {
    {"ncclAllReduce", NCCL_ALL_REDUCE, COLLECTIVE_ALL_REDUCE},
    {"ncclAllGather", NCCL_ALL_GATHER, COLLECTIVE_ALL_GATHER},
    {"ncclReduceScatter", NCCL_REDUCE_SCATTER, COLLECTIVE_REDUCE_SCATTER},
    {"ncclAlltoAll", NCCL_ALL_TO_ALL, COLLECTIVE_ALL_TO_ALL},
    {"ncclBroadcast", NCCL_BROADCAST, COLLECTIVE_BROADCAST},
    {"ncclReduce", NCCL_REDUCE, COLLECTIVE_REDUCE},
    {"ncclGather", NCCL_GATHER, COLLECTIVE_SEND_RECV},
    {"ncclScatter", NCCL_SCATTER, COLLECTIVE_SEND_RECV},
    {"ncclSend", NCCL_SEND, COLLECTIVE_SEND_RECV},
    {"ncclRecv", NCCL_RECV, COLLECTIVE_SEND_RECV},
    {"ncclGroupStart", NCCL_GROUP_START, 0},
    {"ncclGroupEnd", NCCL_GROUP_END, 0},
    {"ncclGroupSimulateEnd", NCCL_GROUP_END, 0},
    /* ncclCommSplit and ncclCommShrink give the rank and the size of the parent. */
    {"ncclCommInitRank", NCCL_COMM_INIT, 0},
    {"ncclMemAlloc", NCCL_MEM_ALLOC, 0},
};

static _Thread_local struct {
    const struct nccl_arguments *arguments;
    uint8_t open[NESTING_LIMIT]; /* the functions whose ranges are */
    uint32_t depth, groups;
} thread;

/* Each is keyed by a communicator's hash. */
static struct {
    pthread_mutex_t mutex;
    struct map sizes;
    struct map ranks;  /* this process's; NONE if it has several */
    struct map counts; /* of calls, by the rank and the direction too */
} known = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static _Atomic bool in_use;

static enum nccl_function function_of(const char *name)
{
    for (size_t i = 0; name && i < LENGTH(functions); i++)
        if (text_starts(name, functions[i].prefix))
            return functions[i].function;
    return NCCL_OTHER;
}

static bool is_transfer(const struct nccl_call *call)
{
    return call->function == NCCL_SEND || call->function == NCCL_RECV;
}

/* The bytes of CALL on one side, which has a part for each rank if WHOLE. */
static int64_t side_bytes(const struct nccl_call *call, bool whole)
{
    int64_t bytes;

    if (call->payload.bytes < 0 || call->payload.ranks < 1 ||
        __builtin_mul_overflow(call->payload.bytes, whole ? call->payload.ranks : 1, &bytes))
        return whole ? -1 : MAX(call->payload.bytes, -1);
    return bytes;
}

/* BYTES at the root, and none elsewhere. */
static int64_t root_bytes(const struct nccl_call *call, int64_t bytes)
{
    if (call->payload.rank < 0 || call->payload.peer < 0)
        return -1;
    return call->payload.rank == call->payload.peer ? bytes : 0;
}

int64_t nccl_call_read_bytes(const struct nccl_call *call)
{
    enum nccl_function function = call->function;
    int64_t bytes = side_bytes(call, function == NCCL_REDUCE_SCATTER ||
                                         function == NCCL_ALL_TO_ALL || function == NCCL_SCATTER);

    if (function == NCCL_BROADCAST || function == NCCL_SCATTER)
        return root_bytes(call, bytes);
    return function == NCCL_RECV ? 0 : bytes;
}

int64_t nccl_call_written_bytes(const struct nccl_call *call)
{
    enum nccl_function function = call->function;
    int64_t bytes = side_bytes(call, function == NCCL_ALL_GATHER || function == NCCL_ALL_TO_ALL ||
                                         function == NCCL_GATHER);

    if (function == NCCL_REDUCE || function == NCCL_GATHER)
        return root_bytes(call, bytes);
    /* A root that broadcasts in place only reads. */
    if (function == NCCL_BROADCAST && call->arguments.send == call->arguments.receive &&
        root_bytes(call, bytes) > 0)
        return 0;
    return function == NCCL_SEND ? 0 : bytes;
}

static void communicator_add(struct nccl_payload payload)
{
    if (!payload.communicator || payload.rank < 0 || payload.ranks < 1)
        return;
    pthread_mutex_lock(&known.mutex);

    bool again = map_get(&known.sizes, payload.communicator, 0) != NONE;

    if (!map_try_put(&known.sizes, payload.communicator, 0, (uint32_t)payload.ranks))
        map_try_put(&known.ranks, payload.communicator, 0, again ? NONE : (uint32_t)payload.rank);
    pthread_mutex_unlock(&known.mutex);
}

/* All ranks make a communicator's collectives in one order, and two ranks make the transfers in one
 * direction so. They are counted from the start of the process, so that windows need not agree. */
static void call_identify(struct nccl_call *call)
{
    struct nccl_payload *payload = &call->payload;
    uint64_t direction = is_transfer(call) ? 2 * ((uint64_t)(uint32_t)payload->peer + 1) +
                                                 (call->function == NCCL_SEND)
                                           : 0;

    pthread_mutex_lock(&known.mutex);
    payload->rank = (int32_t)map_get(&known.ranks, payload->communicator, 0);
    payload->ranks = (int32_t)map_get(&known.sizes, payload->communicator, 0);
    if (call->arguments.ranks > 0) {
        payload->rank = call->arguments.rank;
        payload->ranks = call->arguments.ranks;
    }
    if (payload->communicator && payload->rank >= 0) {
        uint64_t key = (uint64_t)payload->rank << 34 | direction;

        call->number = map_get(&known.counts, payload->communicator, key) + 1 ?: 1;
        if (map_try_put(&known.counts, payload->communicator, key, call->number))
            call->number = 0;
    }
    pthread_mutex_unlock(&known.mutex);
}

void nccl_arguments_set(const struct nccl_arguments *arguments)
{
    thread.arguments = arguments;
}

void nccl_range_begin(const char *name, const struct payload_data *data)
{
    struct nccl_call call = {.function = function_of(name)};
    struct local *local = local_get();

    in_use = true;
    if (thread.depth++ < NESTING_LIMIT)
        thread.open[thread.depth - 1] = call.function;
    thread.groups += call.function == NCCL_GROUP_START;
    if (call.function > NCCL_RECV || !local)
        return;
    call.payload = nccl_payload_read(data);
    if (thread.arguments)
        call.arguments = *thread.arguments;
    call_identify(&call);
    local->nccl_calls_lost |=
        local->nccl_calls.count == CALL_LIMIT || array_try_push(&local->nccl_calls, call);
}

void nccl_range_end(const struct payload_data *data)
{
    struct local *local = local_get();

    if (!thread.depth || --thread.depth >= NESTING_LIMIT || !local)
        return;

    enum nccl_function function = thread.open[thread.depth];

    if (function == NCCL_COMM_INIT)
        communicator_add(nccl_payload_read(data));
    thread.groups -= function == NCCL_GROUP_END && thread.groups;
    if (thread.groups || (function > NCCL_RECV && function != NCCL_GROUP_END))
        return;
    collectives_save(local);
    local->nccl_calls.count = 0;
    local->nccl_calls_lost = false;
}

/* Whether the calls from FIRST up to END that are on STREAM, or for NULL all of them, are of one
 * communicator. Leaves *LAUNCH at the first of those. */
static bool launch_find(struct nccl_launch *launch, const struct nccl_call *first,
                        const struct nccl_call *end, CUstream stream)
{
    *launch = (struct nccl_launch){0};
    for (const struct nccl_call *call = first; call < end; call++) {
        if (stream && call->arguments.stream != stream)
            continue;
        if (!launch->count)
            *launch = (struct nccl_launch){call, (uint32_t)(end - call)};
        if (!nccl_launch_has(launch, call))
            return false;
    }
    return true;
}

/* A group has a kernel for each of its communicators, on the stream of that one's first call. The
 * program may launch kernels of its own in the middle of a group, outside NCCL's ranges. */
struct nccl_launch nccl_launch_of(const struct local *local, CUstream stream)
{
    const struct nccl_call *calls = local->nccl_calls.items;
    uint32_t count = local->nccl_calls.count;
    struct nccl_launch launch;

    if (count && thread.depth && !local->nccl_calls_lost &&
        (launch_find(&launch, calls, calls + count, NULL) ||
         (stream && launch_find(&launch, calls, calls + count, stream))))
        return launch;
    return (struct nccl_launch){0};
}

/* Sends and receives with one peer are known by the first that goes upwards, or else by the first:
 * the peer picks the same. Those with several peers have no number that all share. */
static void transfers_describe(struct spool_collective *record, const struct nccl_launch *launch)
{
    const struct nccl_payload *first = &launch->calls->payload;
    const struct nccl_call *named = launch->calls;
    struct map ends = {0};
    bool one_peer = true, upwards = false;

    for (const struct nccl_call *call = named; call < launch->calls + launch->count; call++) {
        int32_t peer = call->payload.peer;

        if (!nccl_launch_has(launch, call))
            continue;
        one_peer &= peer == first->peer;
        if (!upwards && (upwards = (call->function == NCCL_SEND) == (first->rank < peer)))
            named = call;
        map_try_put(&ends, (uint32_t)peer, call->function, 0);
    }
    record->sequence = 0;
    if (!one_peer && first->ranks > 1 && ends.count == 2 * (size_t)first->ranks) {
        record->kind = COLLECTIVE_ALL_TO_ALL;
    } else if (one_peer && first->rank >= 0 && first->peer >= 0) {
        record->sender = named->function == NCCL_SEND ? first->rank : first->peer;
        record->receiver = named->function == NCCL_SEND ? first->peer : first->rank;
        record->sequence = named->number;
        record->ranks = first->rank == first->peer ? 1 : 2;
    }
    map_free(&ends);
}

/* The root of a broadcast or a reduction moves no more than the others. */
static void bytes_describe(struct spool_collective *record, const struct nccl_launch *launch)
{
    int64_t read_bytes = 0, written_bytes = 0;

    for (const struct nccl_call *call = launch->calls; call < launch->calls + launch->count;
         call++) {
        bool rooted = call->function == NCCL_BROADCAST || call->function == NCCL_REDUCE;
        int64_t read = rooted ? call->payload.bytes : nccl_call_read_bytes(call);
        int64_t written = rooted ? read : nccl_call_written_bytes(call);

        if (!nccl_launch_has(launch, call))
            continue;
        /* Without their ranks, several calls may be those of several GPUs. */
        if (read < 0 || written < 0 || (call > launch->calls && call->payload.rank < 0) ||
            __builtin_add_overflow(read_bytes, read, &read_bytes) ||
            __builtin_add_overflow(written_bytes, written, &written_bytes))
            return;
    }
    record->bytes = MAX(read_bytes, written_bytes);
}

/* A kernel that serves several collectives is known by the first. */
static bool launch_describe(struct spool_collective *record, struct nccl_launch launch)
{
    if (!launch.count || !launch.calls->payload.communicator)
        return false;

    const struct nccl_call *lead = launch.calls;

    for (const struct nccl_call *call = lead; call < launch.calls + launch.count; call++)
        if (is_transfer(lead) && !is_transfer(call) && nccl_launch_has(&launch, call))
            lead = call;
    *record = (struct spool_collective){
        .record.type = SPOOL_COLLECTIVE,
        .communicator = lead->payload.communicator,
        .sequence = lead->number,
        .ranks = (uint32_t)MAX(lead->payload.ranks, 0),
        .sender = -1,
        .receiver = -1,
        .kind = functions[lead->function].kind,
    };
    if (is_transfer(lead))
        transfers_describe(record, &launch);
    bytes_describe(record, &launch);
    return true;
}

void nccl_launch_write(struct local *local, CUstream stream, uint32_t correlation)
{
    struct spool_collective record;

    if (!launch_describe(&record, nccl_launch_of(local, stream)))
        return;
    record.correlation = correlation;
    local_put(local, &record, sizeof record, NULL);
}

/* Its number would be the same at each launch of the graph. */
void nccl_node_write(uint64_t node)
{
    const struct local *local = local_get();
    struct spool_collective record;

    if (!local || !launch_describe(&record, nccl_launch_of(local, NULL)))
        return;
    record.node = node;
    record.sequence = 0;
    writer_put(definitions_lock(), SPOOL_ALWAYS, &record, sizeof record, NULL);
    definitions_unlock();
}

struct return_addresses {
    void *items[ALLOCATOR_DEPTH];
    int count;
};

/* For dl_iterate_phdr(): whether MODULE is NCCL, and has one of the ADDRESSES. */
static int module_is_caller(struct dl_phdr_info *module, size_t size, void *addresses)
{
    const struct return_addresses *returns = addresses;

    (void)size;
    for (int i = 0; strstr(module->dlpi_name, "libnccl.so") && i < module->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &module->dlpi_phdr[i];

        for (int j = 0; segment->p_type == PT_LOAD && j < returns->count; j++)
            if ((uintptr_t)returns->items[j] - module->dlpi_addr - segment->p_vaddr <
                segment->p_memsz)
                return true;
    }
    return false;
}

/* NCCL's own threads allocate too, outside any range, so the stack has to tell. */
bool nccl_is_allocating(void)
{
    struct return_addresses returns;

    if (!in_use || (thread.depth && thread.open[0] == NCCL_MEM_ALLOC))
        return false;
    returns.count = backtrace(returns.items, ALLOCATOR_DEPTH);
    return thread.depth || dl_iterate_phdr(module_is_caller, &returns);
}
