#include "record/inject/capture/checkpoints.h"

#include "base/number.h"
#include "record/inject/capture/snapshot.h"
#include "record/inject/delays.h"
#include "record/inject/streams.h"

/* One capture saves at most twice the program's memory, or this if it is more. */
#define SAVED_LIMIT_BYTES (INT64_C(1) << 30)
/* And it hashes at most this, which takes some seconds. */
#define HASHED_LIMIT_BYTES (INT64_C(1) << 42)

/* Of this thread's call in progress. */
static _Thread_local struct {
    index_array captured_ops; /* that have the atomics */
    struct map before;        /* has the key (address, hash) for each chunk */
} call;

void checkpoint_forget(void)
{
    array_free(&call.captured_ops);
    map_free(&call.before);
}

static bool is_affordable(const struct capture_builder *builder)
{
    return builder->hashed_bytes < HASHED_LIMIT_BYTES &&
           builder->checkpoint_bytes <
               MAX(2 * snapshot_size_bytes(builder->memory, builder->context), SAVED_LIMIT_BYTES);
}

static int chunks_hash(struct capture_builder *builder, chunk_hash_array *hashes)
{
    struct error ignored = {0};

    device_drain();
    builder->hashed_bytes += snapshot_size_bytes(builder->memory, builder->context);
    return snapshot_hash(hashes, builder->memory, builder->context, &ignored);
}

/* A collective may wait for a peer that waits for a later launch of this process, so after one the
 * GPU cannot be waited for. */
void checkpoint_begin(struct capture_builder *builder, uint32_t first)
{
    const struct capture *capture = builder->manifest.capture;
    chunk_hash_array hashes = {0};
    bool failed = builder->has_collectives || captures_any();

    for (uint32_t i = first; !failed && i < capture->captured_ops.count; i++) {
        const struct captured_op *captured_op = &capture->captured_ops.items[i];

        if (captured_op->kind == CAPTURED_OP_KERNEL &&
            capture_builder_function_varies(builder, captured_op->function))
            failed = array_try_push(&call.captured_ops, i);
    }
    failed = failed || !call.captured_ops.count || !is_affordable(builder) ||
             chunks_hash(builder, &hashes);
    array_each (chunk, &hashes)
        failed = failed || map_try_put(&call.before, chunk->address, chunk->hash, 0);
    array_free(&hashes);
    if (failed)
        checkpoint_forget();
}

static int range_save(struct capture_builder *builder, const struct chunk_hash *first,
                      const struct chunk_hash *last, struct error *err)
{
    struct capture *capture = builder->manifest.capture;
    struct checkpoint checkpoint = {.address = first->address};
    struct spooled_blob bytes = {0};
    int rc = snapshot_range(&bytes, first->address,
                            (int64_t)(last->address - first->address) + last->size_bytes, err);

    builder->checkpoint_bytes += bytes.size_bytes;
    if (!rc && chunk_writer_export(&bytes, capture, &builder->chunks, &checkpoint.blob))
        rc = error_memory(err);
    array_each (captured_op, &call.captured_ops) {
        checkpoint.captured_op = *captured_op;
        if (!rc && checkpoint.blob != NONE && array_try_push(&capture->checkpoints, checkpoint))
            rc = error_memory(err);
    }
    spooled_blob_free(&bytes);
    return rc;
}

static bool has_changed(const struct chunk_hash *chunk)
{
    return map_get(&call.before, chunk->address, chunk->hash) == NONE;
}

int checkpoint_end(struct capture_builder *builder, struct error *err)
{
    chunk_hash_array hashes = {0};
    int rc = 0;

    if (!call.captured_ops.count || captures_any() || chunks_hash(builder, &hashes))
        hashes.count = 0;
    for (uint32_t first = 0, end; !rc && first < hashes.count; first = end) {
        const struct chunk_hash *chunks = hashes.items;

        for (end = first + 1; end < hashes.count && !chunks[end].opens_allocation &&
                              has_changed(&chunks[end]) == has_changed(&chunks[first]);)
            end++;
        if (has_changed(&chunks[first]))
            rc = range_save(builder, &chunks[first], &chunks[end - 1], err);
    }
    array_free(&hashes);
    return rc;
}
