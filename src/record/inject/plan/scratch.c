/* Graphs that share a pool write their temporaries to the same addresses, so no program may run two
 * of them at once. That lets them share their new memory too, which matters where a server has a
 * graph for each of dozens of batch sizes. The proof is an address that all of them write. */
#include "record/inject/plan/scratch.h"

#include "base/map.h"
#include "base/number.h"
#include "kernels/driver.h"
#include "record/inject/streams.h"

struct scratch {
    CUcontext context; /* NULL once that is destroyed, and the memory with it */
    CUdeviceptr address;
    int64_t size_bytes;
    uint32_t users;
    ARRAY(uint64_t) common; /* the addresses at which every user had a relocated buffer */
    struct scratch *next;
};

static struct scratch *scratches;

/* A launch of a destroyed graph may still be running. Waiting would spoil a capture. */
void scratch_trim(void)
{
    CUcontext context = NULL;

    cu.cuCtxGetCurrent(&context);
    for (struct scratch **link = &scratches, *scratch; (scratch = *link);) {
        bool is_here = context && scratch->context == context;

        if (scratch->users ||
            (scratch->context && (!is_here || captures_any() || cu.cuCtxSynchronize()))) {
            link = &scratch->next;
            continue;
        }
        if (is_here)
            cu.cuMemFree(scratch->address);
        *link = scratch->next;
        array_free(&scratch->common);
        free(scratch);
    }
}

bool scratch_suits(struct scratch *scratch, const struct outline *outline,
                   const struct wiring *wiring)
{
    struct map moved = {0};
    uint32_t kept = 0;

    if (!wiring->relocated_bytes)
        return true;
    if (!scratch || scratch->size_bytes < wiring->relocated_bytes)
        return false;
    for (uint32_t i = 0; i < outline->buffers.count; i++)
        if (wiring->offsets[i] != NOT_RELOCATED &&
            map_try_put(&moved, outline->buffers.items[i].address, 0, i))
            break;
    array_each (address, &scratch->common)
        if (map_get(&moved, *address, 0) != NONE)
            scratch->common.items[kept++] = *address;
    map_free(&moved);
    scratch->common.count = kept ?: scratch->common.count;
    return kept;
}

/* Another thread's capture forbids an allocation, unless this thread says that it is safe. */
static int memory_allocate(struct scratch *scratch, struct error *err)
{
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;

    if (CU(err, cuThreadExchangeStreamCaptureMode, &mode))
        return -1;

    int rc =
        CU(err, cuMemAlloc, &scratch->address, (size_t)scratch->size_bytes + RELOCATION_ALIGNMENT);

    cu.cuThreadExchangeStreamCaptureMode(&mode);
    return rc;
}

static struct scratch *scratch_new(CUcontext context, const struct outline *outline,
                                   const struct wiring *wiring, struct error *err)
{
    struct scratch *scratch = calloc(1, sizeof *scratch);
    bool failed = !scratch;

    for (uint32_t i = 0; !failed && i < outline->buffers.count; i++)
        failed = wiring->offsets[i] != NOT_RELOCATED &&
                 array_try_push(&scratch->common, outline->buffers.items[i].address);
    if (!failed) {
        scratch->context = context;
        scratch->size_bytes = wiring->relocated_bytes;
    }
    if (!(failed ? error_memory(err) : memory_allocate(scratch, err))) {
        scratch->next = scratches;
        return scratches = scratch;
    }
    if (scratch)
        array_free(&scratch->common);
    free(scratch);
    return NULL;
}

struct scratch *scratch_take(const struct outline *outline, const struct wiring *wiring,
                             struct error *err)
{
    struct scratch *scratch;
    CUcontext context;

    if (CU(err, cuCtxGetCurrent, &context))
        return NULL;
    scratch_trim();
    for (scratch = scratches; scratch; scratch = scratch->next)
        if (scratch->context == context && scratch->users &&
            scratch_suits(scratch, outline, wiring))
            break;
    scratch = scratch ?: scratch_new(context, outline, wiring, err);
    if (scratch)
        scratch->users++;
    return scratch;
}

void scratch_release(struct scratch *scratch)
{
    if (scratch)
        scratch->users--;
}

CUdeviceptr scratch_base(const struct scratch *scratch)
{
    return scratch ? DIVIDE_UP(scratch->address, RELOCATION_ALIGNMENT) * RELOCATION_ALIGNMENT : 0;
}

int64_t scratch_total_bytes(void)
{
    int64_t total_bytes = 0;

    for (const struct scratch *scratch = scratches; scratch; scratch = scratch->next)
        total_bytes += scratch->context ? scratch->size_bytes : 0;
    return total_bytes;
}

void scratch_context_destroying(CUcontext context)
{
    for (struct scratch *scratch = scratches; scratch; scratch = scratch->next)
        if (scratch->context == context)
            scratch->context = NULL;
}
