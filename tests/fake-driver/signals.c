/* What a stream does to tell the host or another stream how far it has got: host functions, and
 * writes of and waits for a word of memory. */
#include <pthread.h>

#include "fake.h"

static void host_run(struct work *work, struct stamp times)
{
    (void)times;
    work->host.fn(work->host.userData);
}

static void *mark_await(void *mark)
{
    must(fake_lock());
    fake_await((uint32_t)(uintptr_t)mark);
    fake_unlock();
    return NULL;
}

DRIVER(cuLaunchHostFunc, hStream, fn, userData)
{
    const struct work work = {
        .type = CU_GRAPH_NODE_TYPE_HOST, .effect = host_run, .host = {p->fn, p->userData}};
    CUresult result = fake_submit(p->hStream, &work, false);
    pthread_t thread;

    if (!result && fake_prompt_callbacks) {
        void *mark = (void *)(uintptr_t)fake_stream(p->hStream)->tail;

        must(!pthread_create(&thread, NULL, mark_await, mark) && !pthread_detach(thread));
    }
    return result;
}

struct value_write {
    CUdeviceptr address;
    uint32_t value, mark;
};

static ARRAY(struct value_write) writes;

static void value_store(struct work *work, struct stamp times)
{
    (void)times;
    *(uint32_t *)work->set.dst = work->set.value;
}

static CUresult write_submit(CUstream handle, CUdeviceptr address, uint32_t value)
{
    const struct work work = {.type = CU_GRAPH_NODE_TYPE_BATCH_MEM_OP,
                              .effect = value_store,
                              .set = {.dst = address, .value = value}};
    CUresult result = fake_submit(handle, &work, false);

    if (!result)
        fake_push(&writes, (struct value_write){address, value, fake_stream(handle)->tail});
    return result;
}

/* The first write that takes the word far enough, of those whose time is known; or NULL. */
static const struct value_write *write_find(CUdeviceptr address, uint32_t value)
{
    const struct value_write *found = NULL;

    for (uint32_t i = writes.count; i--;) {
        const struct value_write *write = &writes.items[i];

        if (write->address == address && write->value < value)
            break;
        if (write->address == address && fake_known_end_ns(write->mark) != FAKE_PENDING)
            found = write;
    }
    return found;
}

int64_t fake_value_reached_ns(const struct work *wait)
{
    const struct value_write *write = write_find(wait->set.dst, wait->set.value);

    if (write)
        return fake_known_end_ns(write->mark);
    return *(_Atomic uint32_t *)wait->set.dst >= wait->set.value ? fake_now_ns() : FAKE_PENDING;
}

/* The word must only count up. */
static CUresult wait_submit(CUstream handle, CUdeviceptr address, uint32_t value, unsigned flags)
{
    const struct work wait = {.type = CU_GRAPH_NODE_TYPE_BATCH_MEM_OP,
                              .set = {.dst = address, .value = value}};
    const struct value_write *write = write_find(address, value);
    CUstream stream = fake_stream(handle);

    if (!stream || stream->capture || flags != CU_STREAM_WAIT_VALUE_GEQ)
        return CUDA_ERROR_NOT_SUPPORTED;
    if (value && write)
        fake_stream_queue(stream, FAKE_NO_WORK, fake_marks_of(write->mark));
    else if (value)
        fake_stream_queue(stream, &wait, (index_array){0});
    return CUDA_SUCCESS;
}

DRIVER(cuStreamWriteValue32, stream, addr, value, flags)
{
    return write_submit(p->stream, p->addr, p->value);
}

DRIVER(cuStreamWaitValue32, stream, addr, value, flags)
{
    return wait_submit(p->stream, p->addr, p->value, p->flags);
}

DRIVER(cuStreamBatchMemOp, stream, count, paramArray, flags)
{
    CUresult result = CUDA_SUCCESS;

    for (unsigned i = 0; !result && i < p->count; i++) {
        const CUstreamBatchMemOpParams *op = &p->paramArray[i];

        if (op->operation == CU_STREAM_MEM_OP_WRITE_VALUE_32)
            result = write_submit(p->stream, op->writeValue.address, op->writeValue.value);
        else if (op->operation == CU_STREAM_MEM_OP_WAIT_VALUE_32)
            result = wait_submit(p->stream, op->waitValue.address, op->waitValue.value,
                                 op->waitValue.flags);
        else
            result = CUDA_ERROR_NOT_SUPPORTED;
    }
    return result;
}
