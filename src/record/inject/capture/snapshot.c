#include "record/inject/capture/snapshot.h"

#include "base/number.h"
#include "base/progress.h"
#include "base/time.h"
#include "base/warnings.h"
#include "kernels/range_list.h"
#include "record/inject/profiler.h"
#include "record/inject/writer.h"

enum {
    BUFFER_BYTES = 16 * CHUNK_BYTES
};

/* What to expect of hashing memory and writing it to a local disk. */
#define BYTES_PER_NS 1.0

/* The copies go on a stream of their own, by which the launcher leaves them out of the trace. */
static struct {
    CUcontext context;
    CUstream stream;
    void *buffer;
    struct range_list chunks;
    struct map saved; /* (address, the GPU's hash + size) to the chunk in the chunk file, for this
                         capture */
    struct progress progress;
    int64_t done_bytes, total_bytes;
} copier;

static int copier_open(CUcontext context, struct error *err)
{
    if (copier.context == context)
        return 0;
    if (CU(err, cuStreamCreateWithPriority, &copier.stream, CU_STREAM_NON_BLOCKING, 0) ||
        CU(err, cuMemHostAlloc, &copier.buffer, BUFFER_BYTES, 0))
        return -1;
    if (cupti.cuptiGetContextId(context, &spool->own_place.context) ||
        cupti.cuptiGetStreamIdEx(context, copier.stream, 0, &spool->own_place.stream))
        return error_set(err, STATUS_MISSING, "CUPTI does not know the recorder's stream");
    array_free(&copier.chunks.ranges);
    copier.chunks = (struct range_list){0};
    copier.context = context;
    return 0;
}

void snapshot_forget(CUcontext context)
{
    if (copier.context == context)
        copier.context = NULL;
}

int snapshot_range(struct spooled_blob *contents, uint64_t address, int64_t size_bytes,
                   struct error *err)
{
    for (int64_t done = 0; done < size_bytes; done += BUFFER_BYTES) {
        size_t size = (size_t)MIN(size_bytes - done, BUFFER_BYTES);

        if (cu.cuMemcpyAsync((CUdeviceptr)copier.buffer, address + (uint64_t)done, size,
                             copier.stream) ||
            cu.cuStreamSynchronize(copier.stream)) {
            spooled_blob_free(contents);
            return 0;
        }
        if (chunk_writer_add(contents, copier.buffer, size, err))
            return -1;
        progress_update(&copier.progress, copier.done_bytes += (int64_t)size, copier.total_bytes);
    }
    return 0;
}

int snapshot_one(struct allocation *allocation, enum snapshot_time when, CUcontext context,
                 struct error *err)
{
    struct spooled_blob *contents =
        when == SNAPSHOT_BEFORE ? &allocation->before : &allocation->after;
    bool on_host = allocation->kind == REGION_PINNED;

    if (!allocation_is_ours(allocation, context) ||
        (on_host && when == SNAPSHOT_AFTER && !allocation->written))
        return 0;
    if (on_host) {
        copier.done_bytes += allocation->size_bytes;
        return chunk_writer_add(contents, (const void *)allocation->address,
                                (size_t)allocation->size_bytes, err);
    }
    if (copier_open(context, err))
        return -1;
    return snapshot_range(contents, allocation->address, allocation->size_bytes, err);
}

int64_t snapshot_size_bytes(const struct memory *memory, CUcontext context)
{
    int64_t size_bytes = 0;

    array_each (allocation, &memory->live)
        size_bytes += allocation_is_ours(allocation, context) ? allocation->size_bytes : 0;
    return size_bytes;
}

/* A kernel that read memory of another GPU, or a mapping before the program has granted access to
 * it, would fail and take the program with it. A copy only returns an error. */
static bool kernels_may_read(const struct allocation *allocation)
{
    CUmemLocation gpu = {.type = CU_MEM_LOCATION_TYPE_DEVICE};
    unsigned long long access = 0;
    int home = -1;

    if (cu.cuCtxGetDevice(&gpu.id))
        return false;
    if (allocation->mapped)
        return !cu.cuMemGetAccess(&access, &gpu, allocation->address) && access;
    return !cu.cuPointerGetAttribute(&home, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                                     allocation->address) &&
           home == gpu.id;
}

static int chunks_list(chunk_hash_array *hashes, const struct allocation *allocation)
{
    for (int64_t done = 0; done < allocation->size_bytes; done += CHUNK_BYTES) {
        struct chunk_hash chunk = {
            .address = allocation->address + (uint64_t)done,
            .size_bytes = (uint32_t)MIN(allocation->size_bytes - done, CHUNK_BYTES),
            .opens_allocation = !done,
        };

        if (range_list_add(&copier.chunks, chunk.address, chunk.address, chunk.size_bytes,
                           hashes->count) ||
            array_try_push(hashes, chunk))
            return -1;
    }
    return 0;
}

int snapshot_hash(chunk_hash_array *hashes, const struct memory *memory, CUcontext context,
                  struct error *err)
{
    struct range_list *chunks = &copier.chunks;

    if (copier_open(context, err))
        return -1;
    chunks->ranges.count = 0;
    array_each (allocation, &memory->live)
        if (allocation->kind == REGION_DEVICE && allocation->context == context &&
            kernels_may_read(allocation) && chunks_list(hashes, allocation))
            return error_memory(err);

    uint64_t *sums = zeroed_try_new(hashes->count, sizeof *sums);
    bool failed =
        (!sums && error_memory(err)) ||
        range_list_upload(chunks, hashes->count, copier.stream, err) ||
        range_list_launch(chunks, RANGES_HASH, 0, chunks->ranges.count, copier.stream, err) ||
        range_list_collect(chunks, sums, copier.stream, err);

    for (uint32_t i = 0; !failed && i < hashes->count; i++)
        hashes->items[i].hash = sums[i];
    free(sums);
    return failed ? -1 : 0;
}

/* Whether the contents of CHUNK are in the chunk file already, and if so which they are. */
static bool is_known(const struct chunk_hash *chunk, uint32_t *known)
{
    *known = map_get(&copier.saved, chunk->address, chunk->hash + chunk->size_bytes);
    return !chunk->hash || *known != NONE;
}

/* Saves the chunks from FIRST on that are of one allocation. Most of a large pool is zeros, and
 * most of a model does not change, so only the rest is copied. */
static int chunks_save(struct spooled_blob *contents, const chunk_hash_array *hashes,
                       uint32_t first, int64_t size_bytes, struct error *err)
{
    const struct chunk_hash *chunks = hashes->items + first;
    uint32_t count = (uint32_t)DIVIDE_UP(size_bytes, CHUNK_BYTES), known;

    for (uint32_t i = 0, end; i < count; i = end) {
        int64_t run_bytes = 0;

        for (end = i; end < count && !is_known(&chunks[end], &known); end++)
            run_bytes += chunks[end].size_bytes;
        if (run_bytes && snapshot_range(contents, chunks[i].address, run_bytes, err))
            return -1;
        if (run_bytes && !contents->size_bytes)
            return 0;
        for (; end < count && is_known(&chunks[end], &known); end++) {
            if (array_try_push(&contents->chunks, known))
                return error_memory(err);
            contents->size_bytes += chunks[end].size_bytes;
        }
    }
    for (uint32_t i = 0; i < count; i++)
        if (contents->chunks.items[i] != NONE &&
            map_try_put(&copier.saved, chunks[i].address, chunks[i].hash + chunks[i].size_bytes,
                        contents->chunks.items[i]))
            return error_memory(err);
    return 0;
}

static int live_save(struct allocation *allocation, enum snapshot_time when, CUcontext context,
                     const chunk_hash_array *hashes, struct error *err)
{
    uint32_t first = LEADING(hashes->count, hashes->items[at].address < allocation->address);

    if (first == hashes->count || hashes->items[first].address != allocation->address)
        return snapshot_one(allocation, when, context, err);
    return chunks_save(when == SNAPSHOT_BEFORE ? &allocation->before : &allocation->after, hashes,
                       first, allocation->size_bytes, err);
}

int snapshot_all(struct memory *memory, enum snapshot_time when, CUcontext context,
                 struct error *err)
{
    int64_t size_bytes = snapshot_size_bytes(memory, context);
    chunk_hash_array hashes = {0};
    uint32_t known;
    int rc = 0;

    if (when == SNAPSHOT_BEFORE)
        map_free(&copier.saved);
    if (snapshot_hash(&hashes, memory, context, &(struct error){0}))
        hashes.count = 0;
    copier.done_bytes = 0;
    copier.total_bytes = size_bytes;
    array_each (chunk, &hashes)
        copier.total_bytes -= is_known(chunk, &known) ? chunk->size_bytes : 0;
    if (when == SNAPSHOT_BEFORE)
        diagnostic_print(
            "capturing %s of memory, which pauses the program twice, for about %s each",
            size_show(size_bytes).text,
            duration_show((int64_t)((double)copier.total_bytes / BYTES_PER_NS)).text);
    copier.progress = progress_new();
    copier.progress.what = "the GPU's memory";
    array_each (allocation, &memory->live)
        rc = rc ? rc : live_save(allocation, when, context, &hashes, err);
    array_free(&hashes);
    /* The driver would take the address of a variable that is gone for the host's, and crash. */
    array_each (other, &memory->others)
        if (!rc && other->kind == REGION_GLOBAL && !*other->unloaded)
            rc = snapshot_one(other, when, context, err);
    progress_clear(&copier.progress);
    copier.progress.enabled = false;
    return rc;
}
