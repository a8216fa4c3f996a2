#include "record/inject/capture/snapshot.h"

#include "base/number.h"
#include "base/progress.h"
#include "base/time.h"
#include "base/warnings.h"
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
    copier.context = context;
    return 0;
}

void snapshot_forget(CUcontext context)
{
    if (copier.context == context)
        copier.context = NULL;
}

int snapshot_one(struct allocation *allocation, enum moment moment, CUcontext context,
                 struct error *err)
{
    struct bundle *bundle = moment == MOMENT_BEFORE ? &allocation->before : &allocation->after;
    bool on_host = allocation->kind == REGION_PINNED;

    if (!allocation_is_ours(allocation, context) ||
        (on_host && moment == MOMENT_AFTER && !allocation->written))
        return 0;
    if (copier_open(context, err))
        return -1;
    for (int64_t done = 0; done < allocation->size_bytes; done += BUFFER_BYTES) {
        size_t size = (size_t)MIN(allocation->size_bytes - done, BUFFER_BYTES);
        uint64_t from = allocation->address + (uint64_t)done;

        if (!on_host && (cu.cuMemcpyAsync((CUdeviceptr)copier.buffer, from, size, copier.stream) ||
                         cu.cuStreamSynchronize(copier.stream))) {
            bundle_free(bundle);
            return 0;
        }
        if (hoard_add(bundle, on_host ? (const void *)from : copier.buffer, size, err))
            return -1;
        progress_update(&copier.progress, copier.done_bytes += (int64_t)size, copier.total_bytes);
    }
    return 0;
}

int snapshot_all(struct memory *memory, enum moment moment, CUcontext context, struct error *err)
{
    int rc = 0;

    copier.done_bytes = copier.total_bytes = 0;
    array_each (allocation, &memory->live)
        copier.total_bytes += allocation_is_ours(allocation, context) ? allocation->size_bytes : 0;
    if (moment == MOMENT_BEFORE)
        diagnostic_print(
            "capturing %s of memory, which pauses the program twice, for about %s each",
            size_show(copier.total_bytes).text,
            duration_show((int64_t)((double)copier.total_bytes / BYTES_PER_NS)).text);
    copier.progress = progress_new();
    copier.progress.subject = "the GPU's memory";
    array_each (allocation, &memory->live)
        rc = rc ? rc : snapshot_one(allocation, moment, context, err);
    /* The driver would take the address of a variable that is gone for the host's, and crash. */
    array_each (other, &memory->others)
        if (!rc && other->kind == REGION_GLOBAL && !*other->unloaded)
            rc = snapshot_one(other, moment, context, err);
    progress_clear(&copier.progress);
    copier.progress.enabled = false;
    return rc;
}
