#include "record/inject/capture/collectives.h"

#include "base/time.h"
#include "record/inject/capture/session.h"
#include "record/inject/capture/snapshot.h"
#include "record/inject/nccl.h"
#include "record/inject/streams.h"
#include "record/inject/window.h"

/* The copies in flight take at most the size of the program's memory, or this if it is more. */
#define PINNED_LIMIT_BYTES (INT64_C(1) << 30)

/* Pinned memory, and the event after the latest copy into it. Freeing it would wait for the GPU. */
struct staging {
    char *bytes;
    int64_t size_bytes;
    CUevent filled;
    bool busy;
};

struct pending_collective {
    uint32_t captured_op;
    ARRAY(struct collective_buffer) buffers; /* a `data` that is not NONE marks one it writes */
    const struct local *launcher;            /* which is to issue its copies, or NULL */
    CUstream stream;
    uint32_t staging; /* NONE until its copies are issued */
};

static ARRAY(struct pending_collective) pending;
static ARRAY(struct staging) stagings;
static _Thread_local bool launched; /* one of `pending` may be this thread's, without its copies */

/* It may span several mappings, as PyTorch's expandable segments do. */
static bool is_on_gpu(const struct capture_builder *builder, uint64_t address, int64_t size_bytes)
{
    for (uint64_t at = address; at - address < (uint64_t)size_bytes;) {
        const struct allocation *allocation = memory_find(builder->memory, at);

        if (!allocation || allocation->kind != REGION_DEVICE ||
            allocation->context != builder->context)
            return false;
        at = allocation->address + (uint64_t)allocation->size_bytes;
    }
    return size_bytes >= 0;
}

static bool buffer_add(struct pending_collective *collective, const struct capture_builder *builder,
                       struct collective_buffer buffer)
{
    buffer.captured_op = collective->captured_op;
    return is_on_gpu(builder, buffer.address, buffer.size_bytes) &&
           (!buffer.size_bytes || !array_try_push(&collective->buffers, buffer));
}

/* Where a group has several streams, NCCL lets the others go on before our copy has run. Where it
 * needs several kernels, which follow each other, each is given all of its buffers. */
int collective_note(struct capture_builder *builder, uint32_t captured_op, CUstream stream,
                    struct error *err)
{
    struct pending_collective collective = {
        .captured_op = captured_op, .launcher = local_get(), .stream = stream, .staging = NONE};
    struct nccl_launch launch = nccl_launch_of(collective.launcher, stream);
    bool known = launch.count && stream;

    for (uint32_t i = 0; known && i < launch.count; i++) {
        const struct nccl_call *call = &launch.calls[i];
        struct collective_buffer read = {call->arguments.send, nccl_call_read_bytes(call),
                                         .data = NONE};
        struct collective_buffer written = {call->arguments.receive, nccl_call_written_bytes(call),
                                            .data = 0};

        known = !nccl_launch_has(&launch, call) ||
                (call->arguments.stream == stream && buffer_add(&collective, builder, read) &&
                 buffer_add(&collective, builder, written));
    }
    if (known && !array_try_push(&pending, collective)) {
        launched = true;
        return 0;
    }
    array_free(&collective.buffers);
    return known ? error_memory(err) : 0;
}

/* The smallest idle staging memory with room for SIZE_BYTES; NONE if there can be none. */
static uint32_t staging_find(const struct capture_builder *builder, int64_t size_bytes)
{
    struct staging added = {.size_bytes = DIVIDE_UP(MAX(size_bytes, 1), CHUNK_BYTES) * CHUNK_BYTES};
    int64_t total_bytes = added.size_bytes;
    uint32_t best = NONE;

    array_each (staging, &stagings) {
        total_bytes += staging->size_bytes;
        if (!staging->busy && staging->size_bytes >= size_bytes &&
            (best == NONE || staging->size_bytes < stagings.items[best].size_bytes))
            best = array_index(&stagings, staging);
    }
    if (best != NONE ||
        total_bytes >
            MAX(snapshot_size_bytes(builder->memory, builder->context), PINNED_LIMIT_BYTES) ||
        array_try_reserve(&stagings, 1) || cu.cuEventCreate(&added.filled, CU_EVENT_DISABLE_TIMING))
        return best;
    if (cu.cuMemHostAlloc((void **)&added.bytes, (size_t)added.size_bytes, 0)) {
        cu.cuEventDestroy(added.filled);
        return NONE;
    }
    stagings.items[stagings.count] = added;
    return stagings.count++;
}

/* The launcher leaves the copies out of the trace. */
static bool copies_issue(struct pending_collective *collective, struct local *local)
{
    int64_t size_bytes = 0, offset = 0;

    array_each (buffer, &collective->buffers)
        size_bytes += buffer->data == NONE ? 0 : buffer->size_bytes;
    if ((collective->staging = staging_find(&session.builder, size_bytes)) == NONE)
        return false;

    struct staging *staging = &stagings.items[collective->staging];

    staging->busy = true;
    array_each (buffer, &collective->buffers) {
        if (buffer->data == NONE)
            continue;
        if (cu.cuMemcpyAsync((CUdeviceptr)(staging->bytes + offset), buffer->address,
                             (size_t)buffer->size_bytes, collective->stream))
            return false;
        offset += buffer->size_bytes;
        local_put(local, &(struct spool_own_call){{SPOOL_OWN_CALL, 0}, local->own_correlation},
                  sizeof(struct spool_own_call), NULL);
    }
    return !cu.cuEventRecord(staging->filled, collective->stream);
}

/* Its copies are over. NCCL's arguments point only into NCCL's own memory, so they are dropped. */
static int collective_store(struct capture_builder *builder,
                            const struct pending_collective *collective, struct error *err)
{
    struct capture *capture = builder->manifest.capture;
    struct staging *staging = &stagings.items[collective->staging];
    const char *bytes = staging->bytes;
    int rc = 0;

    staging->busy = false;
    array_each (buffer, &collective->buffers) {
        struct spooled_blob data = {0};

        if (!rc && buffer->data != NONE) {
            rc = chunk_writer_add(&data, bytes, (size_t)buffer->size_bytes, err);
            bytes += buffer->size_bytes;
        }
        if (!rc && (chunk_writer_export(&data, capture, &builder->chunks, &buffer->data) ||
                    array_try_push(&capture->collective_buffers, *buffer)))
            rc = error_memory(err);
        spooled_blob_free(&data);
    }

    struct captured_op *captured_op = &capture->captured_ops.items[collective->captured_op];

    captured_op->kind = CAPTURED_OP_COLLECTIVE;
    captured_op->reason = captured_op->argument_bytes = captured_op->attribute_count = 0;
    return rc;
}

/* Saves those whose copies are over, and then issues those of LOCAL, which may be NULL. */
static int pending_advance(struct capture_builder *builder, struct local *local, struct error *err)
{
    uint32_t kept = 0;
    int rc = 0;

    array_each (collective, &pending) {
        bool over;

        if (collective->staging == NONE)
            over = local && collective->launcher == local && !copies_issue(collective, local);
        else if ((over = !cu.cuEventQuery(stagings.items[collective->staging].filled)))
            rc = rc ?: collective_store(builder, collective, err);
        if (over)
            array_free(&collective->buffers);
        else
            pending.items[kept++] = *collective;
    }
    pending.count = kept;
    return rc;
}

/* A copy that came later than its collective could save other bytes. */
static void launches_abandon(const struct local *local)
{
    array_each (collective, &pending)
        if (collective->staging == NONE && collective->launcher == local)
            collective->launcher = NULL;
}

void collectives_save(struct local *local)
{
    CUcontext current;

    if (!launched)
        return;

    int64_t start_ns = time_wall_ns();

    launched = false;
    local->busy = true;
    session_lock();
    if (pending.count && !captures_any() && local->window == window_current() &&
        !cu.cuCtxGetCurrent(&current) && !cu.cuCtxSetCurrent(session.builder.context)) {
        if (pending_advance(&session.builder, local, &session.failure))
            session_fail();
        cu.cuCtxSetCurrent(current);
    }
    launches_abandon(local);
    session_unlock();
    local->busy = false;
    local_charge(local, time_wall_ns() - start_ns);
}

/* Without IDLE the pinned memory is lost, as copies into it may be running or its context gone. */
int collectives_close(struct capture_builder *builder, bool idle, struct error *err)
{
    int rc = idle ? pending_advance(builder, NULL, err) : 0;

    array_each (collective, &pending)
        array_free(&collective->buffers);
    for (uint32_t i = 0; idle && i < stagings.count; i++) {
        cu.cuMemFreeHost(stagings.items[i].bytes);
        cu.cuEventDestroy(stagings.items[i].filled);
    }
    array_free(&pending);
    array_free(&stagings);
    return rc;
}
