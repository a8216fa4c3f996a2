#include "record/inject/order.h"

#include "base/text.h"
#include "record/inject/streams.h"
#include "trace/trace.h"

/* A handle that is no real event's, and is each thread's own. */
#define PEER_EVENT ((uintptr_t)local)

#define ARGUMENTS(function) ((const function##_params *)data->functionParams)

enum {
    /* The latest launch attribute that is known, that of CUDA 13.2 for the mode of shared memory.
     */
    LAST_KNOWN_ATTRIBUTE = 18
};

static void part_write(struct local *local, const struct spool_call *call, uint32_t name,
                       uint8_t role, uint64_t handle)
{
    struct spool_call part = {.record.type = SPOOL_CALL,
                              .name = name,
                              .start_ns = call->start_ns,
                              .end_ns = call->start_ns,
                              .handle = handle,
                              .place = call->place,
                              .role = role};

    local_put(local, &part, sizeof part, NULL);
}

/* Either event comes after the stream's earlier work, and before the kernel's end. A kernel that
 * follows a programmatic one may go on to wait for that end, which is not seen. */
static void attributes_read(struct local *local, struct spool_call *call,
                            const CUpti_CallbackData *data)
{
    const CUlaunchConfig *config = ARGUMENTS(cuLaunchKernelEx)->config;

    for (unsigned i = 0; config->attrs && i < config->numAttrs; i++) {
        const CUlaunchAttributeValue *value = &config->attrs[i].value;
        unsigned id = config->attrs[i].id;
        CUevent event =
            id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT        ? value->programmaticEvent.event
            : id == CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT ? value->launchCompletionEvent.event
                                                                : NULL;

        if (event)
            part_write(local, call, spool_name("weirLaunchEvent"), CALL_RECORD, (uintptr_t)event);
        if (id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT || id > LAST_KNOWN_ATTRIBUTE)
            part_write(local, call, spool_name("weirLaunchAttribute"), SPOOL_CALL_UNMODELLED, 0);
    }
}

static struct spool_place legacy_place(struct local *local, const CUpti_CallbackData *data,
                                       CUcontext context)
{
    CUpti_CallbackData named = *data;

    named.context = context ?: data->context;
    return stream_place(local, &named, CU_STREAM_LEGACY);
}

static void context_read(struct local *local, struct spool_call *call,
                         const CUpti_CallbackData *data)
{
    call->place = legacy_place(local, data, *(const CUcontext *)data->functionParams);
}

/* Makes the stream at WAITER wait for that at AWAITED, at TIME_NS. */
static void peer_wait_write(struct local *local, struct spool_place waiter,
                            struct spool_place awaited, int64_t time_ns)
{
    uint32_t name = spool_name("weirPeerCopyOrder");

    part_write(local, &(struct spool_call){.start_ns = time_ns, .place = awaited}, name,
               CALL_RECORD, PEER_EVENT);
    part_write(local, &(struct spool_call){.start_ns = time_ns, .place = waiter}, name,
               CALL_STREAM_WAIT, PEER_EVENT);
}

/* The copy acts as if it were on the legacy stream of each context. The runtime's manual says that
 * it is ordered with all work of their devices, but non-blocking streams do not wait for it. */
static void peer_order_write(struct local *local, const struct spool_call *call,
                             const CUpti_CallbackData *data, CUcontext source,
                             CUcontext destination)
{
    const CUcontext peers[] = {source, destination == source ? NULL : destination};

    for (size_t i = 0; i < LENGTH(peers); i++) {
        if (!peers[i] || peers[i] == data->context)
            continue;

        struct spool_place peer = legacy_place(local, data, peers[i]);

        peer_wait_write(local, call->place, peer, call->start_ns);
        peer_wait_write(local, peer, call->place, MAX(call->end_ns, call->start_ns + 1));
    }
}

static void peers_read(struct local *local, struct spool_call *call, const CUpti_CallbackData *data)
{
    peer_order_write(local, call, data, ARGUMENTS(cuMemcpyPeer)->srcContext,
                     ARGUMENTS(cuMemcpyPeer)->dstContext);
}

static void peers_3d_read(struct local *local, struct spool_call *call,
                          const CUpti_CallbackData *data)
{
    const CUDA_MEMCPY3D_PEER *copy = ARGUMENTS(cuMemcpy3DPeer)->pCopy;

    peer_order_write(local, call, data, copy->srcContext, copy->dstContext);
}

/* One number for a value at an address. The factor is odd, so two values at one address differ. */
static uint64_t value_handle(CUdeviceptr address, uint64_t value)
{
    return address + value * UINT64_C(0x9e3779b97f4a7c15);
}

/* Only a write that follows the stream's earlier writes orders them. */
static uint8_t write_role(unsigned flags)
{
    return flags & CU_STREAM_WRITE_VALUE_NO_MEMORY_BARRIER ? SPOOL_CALL_UNMODELLED
                                                           : SPOOL_CALL_WRITE_VALUE;
}

/* A wait for some bits does not say which value it waits for. */
static uint8_t wait_role(unsigned flags)
{
    flags &= ~CU_STREAM_WAIT_VALUE_FLUSH;
    return flags == CU_STREAM_WAIT_VALUE_GEQ || flags == CU_STREAM_WAIT_VALUE_EQ
               ? SPOOL_CALL_WAIT_VALUE
               : SPOOL_CALL_UNMODELLED;
}

#define VALUE_READER(name, function, role_of)                                                      \
    static void name(struct local *local, struct spool_call *call, const CUpti_CallbackData *data) \
    {                                                                                              \
        (void)local;                                                                               \
        call->role = role_of(ARGUMENTS(function)->flags);                                          \
        call->handle = value_handle(ARGUMENTS(function)->addr, ARGUMENTS(function)->value);        \
    }

VALUE_READER(write_32_read, cuStreamWriteValue32_v2, write_role)
VALUE_READER(write_64_read, cuStreamWriteValue64_v2, write_role)
VALUE_READER(wait_32_read, cuStreamWaitValue32_v2, wait_role)
VALUE_READER(wait_64_read, cuStreamWaitValue64_v2, wait_role)

static void batch_read(struct local *local, struct spool_call *call, const CUpti_CallbackData *data)
{
    const cuStreamBatchMemOp_v2_params *batch = ARGUMENTS(cuStreamBatchMemOp_v2);

    for (unsigned i = 0; i < batch->count; i++) {
        /* A write has the fields of a wait. */
        const struct CUstreamMemOpWaitValueParams_st *op = &batch->paramArray[i].waitValue;
        bool wide = op->operation == CU_STREAM_MEM_OP_WAIT_VALUE_64 ||
                    op->operation == CU_STREAM_MEM_OP_WRITE_VALUE_64;
        uint8_t role = SPOOL_CALL_UNMODELLED;

        if (op->operation == CU_STREAM_MEM_OP_WAIT_VALUE_32 ||
            op->operation == CU_STREAM_MEM_OP_WAIT_VALUE_64)
            role = wait_role(op->flags);
        if (op->operation == CU_STREAM_MEM_OP_WRITE_VALUE_32 ||
            op->operation == CU_STREAM_MEM_OP_WRITE_VALUE_64)
            role = write_role(op->flags);
        part_write(local, call, spool_name("weirBatchedMemOp"), role,
                   value_handle(op->address, wide ? op->value64 : op->value));
    }
    call->role = CALL_OTHER;
}

order_reader *order_reader_of(const char *function)
{
    static const struct {
        const char *pattern;
        order_reader *read;
    } readers[] = {
        {"cuLaunchKernelEx", attributes_read},
        {"cuCtxSynchronize_v2", context_read},
        {"cuMemcpyPeer", peers_read},
        {"cuMemcpy3DPeer", peers_3d_read},
        {"cuStreamWriteValue32*", write_32_read},
        {"cuStreamWriteValue64*", write_64_read},
        {"cuStreamWaitValue32*", wait_32_read},
        {"cuStreamWaitValue64*", wait_64_read},
        {"cuStreamBatchMemOp*", batch_read},
    };

    for (size_t i = 0; i < LENGTH(readers); i++)
        if (text_matches(readers[i].pattern, function))
            return readers[i].read;
    return NULL;
}
