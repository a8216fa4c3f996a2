#include "nccl.h"

#include <nvtx3/nvToolsExtPayload.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/embed.h"
#include "programs/toy.h"

extern const char toy_fatbin[];
EMBED(toy_fatbin, "toy.fatbin");

enum {
    MOST_COMMUNICATORS = 8,
    MOST_CALLS = 32,
};

struct communicator {
    uint64_t hash;
    int rank, ranks;
    CUcontext context;
    CUdeviceptr scratch;
    CUevent launched;
};

struct set_up_payload {
    uint64_t hash;
    int ranks, rank;
};

struct call_payload {
    uint64_t hash;
    size_t bytes;
    int other;
};

enum schema {
    SCHEMA_SET_UP,
    SCHEMA_PLAIN,
    SCHEMA_ROOTED,
    SCHEMA_TRANSFER,
};

static struct call {
    ncclComm_t communicator;
    CUdeviceptr from, to;
    size_t bytes;
    CUstream stream;
} calls[MOST_CALLS];
static int call_count, group_depth;
static nvtxDomainHandle_t domain;
static CUfunction kernel;

static void must(bool succeeded)
{
    if (!succeeded)
        abort();
}

#define ENTRY(payload, member, kind, text)                                                         \
    {                                                                                              \
        .type = NVTX_PAYLOAD_ENTRY_TYPE_##kind, .name = (text),                                    \
        .offset = offsetof(struct payload, member)                                                 \
    }
#define HASH(payload) ENTRY(payload, hash, UINT64, "NCCL communicator ID")
#define CALL_ENTRIES(other_name)                                                                   \
    {                                                                                              \
        HASH(call_payload), ENTRY(call_payload, bytes, SIZE, "Message size [bytes]"),              \
            ENTRY(call_payload, other, INT, other_name)                                            \
    }

static void schemas_register(void)
{
    static const nvtxPayloadSchemaEntry_t entries[][3] = {
        [SCHEMA_SET_UP] = {HASH(set_up_payload), ENTRY(set_up_payload, ranks, INT, "No. of ranks"),
                           ENTRY(set_up_payload, rank, INT, "Rank")},
        [SCHEMA_PLAIN] = CALL_ENTRIES("Reduction operation"),
        [SCHEMA_ROOTED] = CALL_ENTRIES("Root"),
        [SCHEMA_TRANSFER] = CALL_ENTRIES("Peer rank"),
    };

    for (size_t i = 0; i < LENGTH(entries); i++)
        nvtxPayloadSchemaRegister(domain, &(nvtxPayloadSchemaAttr_t){
                                              .type = NVTX_PAYLOAD_SCHEMA_TYPE_STATIC,
                                              .entries = entries[i],
                                              .numEntries = LENGTH(entries[i]),
                                              .schemaId = NVTX_PAYLOAD_SCHEMA_ID_STATIC_START + i});
}

static void range_push(const char *name, const nvtxPayloadData_t *data)
{
    if (!domain) {
        domain = nvtxDomainCreateA("NCCL");
        schemas_register();
    }

    nvtxEventAttributes_t attributes = {
        .version = NVTX_VERSION,
        .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
        .payloadType = data ? NVTX_PAYLOAD_TYPE_EXT : 0,
        .reserved0 = data != NULL,
        .payload.ullValue = (uintptr_t)data,
        .messageType = NVTX_MESSAGE_TYPE_REGISTERED,
        .message.registered = nvtxDomainRegisterStringA(domain, name),
    };

    nvtxDomainRangePushEx(domain, &attributes);
}

static int range_pop(void)
{
    nvtxDomainRangePop(domain);
    return 0;
}

static void *scratch_allocate(void *argument)
{
    ncclComm_t communicator = argument;

    must(!cuCtxSetCurrent(communicator->context) && !cuMemAlloc(&communicator->scratch, TOY_BYTES));
    return NULL;
}

/* The range ends with the rank and the size of DESCRIBED, which for a split is the parent. */
static int communicator_make(const char *name, ncclComm_t *made, struct communicator wanted,
                             const struct communicator *described)
{
    static struct communicator communicators[MOST_COMMUNICATORS];
    static int count;
    struct set_up_payload payload = {wanted.hash, described->ranks, described->rank};
    pthread_t proxy;
    CUmodule module;

    range_push(name, NULL);
    must(count < MOST_COMMUNICATORS && !cuCtxGetCurrent(&wanted.context) &&
         !cuEventCreate(&wanted.launched, CU_EVENT_DISABLE_TIMING));
    must(kernel || (!cuModuleLoadData(&module, toy_fatbin) &&
                    !cuModuleGetFunction(&kernel, module, "ncclDevKernel_AllReduce")));
    *made = &communicators[count++];
    **made = wanted;
    must(!pthread_create(&proxy, NULL, scratch_allocate, *made) && !pthread_join(proxy, NULL));
    nvtxRangePopPayload(domain,
                        &(nvtxPayloadData_t){NVTX_PAYLOAD_SCHEMA_ID_STATIC_START + SCHEMA_SET_UP,
                                             sizeof payload, &payload},
                        1);
    return 0;
}

int ncclCommInitRank(ncclComm_t *made, int ranks, uint64_t id, int rank)
{
    struct communicator wanted = {.hash = id, .rank = rank, .ranks = ranks};

    return communicator_make(__func__, made, wanted, &wanted);
}

int ncclCommSplit(ncclComm_t parent, int ranks, int stride, ncclComm_t *made)
{
    int rank = parent->rank / stride % ranks, first = parent->rank - rank * stride;
    struct communicator wanted = {
        .hash = parent->hash << 8 | (unsigned)(stride << 4 | first), .rank = rank, .ranks = ranks};

    return communicator_make(__func__, made, wanted, parent);
}

int ncclCommUserRank(ncclComm_t communicator, int *rank)
{
    range_push(__func__, NULL);
    *rank = communicator->rank;
    return range_pop();
}

int ncclCommCount(ncclComm_t communicator, int *ranks)
{
    range_push(__func__, NULL);
    *ranks = communicator->ranks;
    return range_pop();
}

int ncclMemAlloc(CUdeviceptr *address, size_t size_bytes)
{
    range_push(__func__, NULL);
    must(!cuMemAlloc(address, size_bytes));
    return range_pop();
}

static void calls_launch(void)
{
    for (struct call *call = calls; call < calls + call_count; call++) {
        const struct call *first = calls;

        while (first->communicator != call->communicator)
            first++;
        if (first == call)
            must(!cuLaunchKernel(kernel, (unsigned)call->bytes / sizeof(uint32_t) / TOY_THREADS, 1,
                                 1, TOY_THREADS, 1, 1, 0, call->stream,
                                 (void *[]){&call->to, &call->from}, NULL) &&
                 !cuEventRecord(call->communicator->launched, call->stream));
    }
    call_count = 0;
}

int ncclGroupStart(void)
{
    range_push(__func__, NULL);
    group_depth++;
    return range_pop();
}

int ncclGroupEnd(void)
{
    range_push(__func__, NULL);
    if (!--group_depth)
        calls_launch();
    return range_pop();
}

static int call_make(const char *name, enum schema schema, int other, struct call call)
{
    struct call_payload payload = {call.communicator->hash, call.bytes, other};

    range_push(name, &(nvtxPayloadData_t){NVTX_PAYLOAD_SCHEMA_ID_STATIC_START + schema,
                                          sizeof payload, &payload});
    must(call_count < MOST_CALLS);
    calls[call_count++] = call;
    if (!group_depth)
        calls_launch();
    return range_pop();
}

#define CALL(schema, other, from, to)                                                              \
    ((void)type,                                                                                   \
     call_make(__func__, schema, other, (struct call){communicator, from, to, count, stream}))

int ncclAllReduce(CUdeviceptr from, CUdeviceptr to, size_t count, int type, int op,
                  ncclComm_t communicator, CUstream stream)
{
    return CALL(SCHEMA_PLAIN, op, from, to);
}

int ncclReduceScatter(CUdeviceptr from, CUdeviceptr to, size_t count, int type, int op,
                      ncclComm_t communicator, CUstream stream)
{
    return CALL(SCHEMA_PLAIN, op, from, to);
}

int ncclAllGather(CUdeviceptr from, CUdeviceptr to, size_t count, int type, ncclComm_t communicator,
                  CUstream stream)
{
    return CALL(SCHEMA_PLAIN, 0, from, to);
}

int ncclBroadcast(CUdeviceptr from, CUdeviceptr to, size_t count, int type, int root,
                  ncclComm_t communicator, CUstream stream)
{
    return CALL(SCHEMA_ROOTED, root, from, to);
}

int ncclSend(CUdeviceptr from, size_t count, int type, int peer, ncclComm_t communicator,
             CUstream stream)
{
    return CALL(SCHEMA_TRANSFER, peer, from, communicator->scratch);
}

int ncclRecv(CUdeviceptr to, size_t count, int type, int peer, ncclComm_t communicator,
             CUstream stream)
{
    return CALL(SCHEMA_TRANSFER, peer, communicator->scratch, to);
}
