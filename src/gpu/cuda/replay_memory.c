#include "gpu/cuda/replay_memory.h"

#include <inttypes.h>
#include <string.h>

#include "base/child.h"
#include "base/number.h"
#include "base/time.h"
#include "gpu/phase.h"
#include "gpu/room.h"

enum {
    PAGE_BYTES = 4096,
    COPY_ALIGNMENT = 256,
};

static int span_reserve(struct address_span span, struct error *err)
{
    CUdeviceptr got = 0;

    if (CU(err, cuMemAddressReserve, &got, span.end - span.start, 0, span.start, 0))
        return -1;
    return got == span.start
               ? 0
               : error_set(err, STATUS_MISSING,
                           "the driver does not grant the program's addresses, 0x%" PRIx64
                           " to 0x%" PRIx64 ", but 0x%llx",
                           span.start, span.end, got);
}

static int span_map(struct address_span span, CUdevice device, struct error *err)
{
    const CUmemLocation location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device};
    const CUmemAllocationProp kind = {.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = location};
    const CUmemAccessDesc access = {location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    size_t size = span.end - span.start;
    CUmemGenericAllocationHandle handle;

    child_pulse();
    if (CU(err, cuMemCreate, &handle, size, &kind, 0) ||
        CU(err, cuMemMap, span.start, size, 0, handle, 0) ||
        CU(err, cuMemSetAccess, span.start, size, &access, 1))
        return -1;
    return CU(err, cuMemsetD8Async, span.start, 0, size, NULL);
}

static int device_map(const struct capture *capture, struct error *err)
{
    span_array reserved = {0}, mapped = {0};
    size_t free_bytes = 0, all_bytes;
    CUdevice device = 0;

    room_spans_find(&reserved, capture);
    granules_find(&mapped, capture);

    int rc = 0;

    if (!rc && (CU(err, cuCtxGetDevice, &device) || CU(err, cuMemGetInfo, &free_bytes, &all_bytes)))
        rc = -1;
    if (!rc && room_bytes(capture) > (int64_t)free_bytes)
        rc = error_set(err, STATUS_MISSING, "it needs %s of GPU memory, and %s are free",
                       size_show(room_bytes(capture)).text, size_show((int64_t)free_bytes).text);
    array_each (span, &reserved)
        rc = rc ? rc : span_reserve(*span, err);
    array_each (span, &mapped)
        rc = rc ? rc : span_map(*span, device, err);
    array_free(&reserved);
    array_free(&mapped);
    return rc;
}

int replay_memory_open(struct replay_memory *memory, const struct capture *capture,
                       struct error *err)
{
    void *pinned;

    *memory = (struct replay_memory){
        .capture = capture,
        .addresses = zeroed_new(capture->regions.count, sizeof *memory->addresses),
        .first_values = zeroed_new(capture->regions.count, sizeof *memory->first_values),
    };
    if (device_map(capture, err) || !(memory->readers = chunk_reader_pool_open(capture, err)) ||
        CU(err, cuMemHostAlloc, &pinned, (size_t)BATCH_CHUNKS * CHUNK_BYTES, 0))
        return -1;
    memory->buffer = pinned;
    array_each (region, &capture->regions) {
        CUdeviceptr *here = &memory->addresses[array_index(&capture->regions, region)];
        /* Kernels may count on its alignment, which registered memory has by chance. */
        size_t skew = region->address % PAGE_BYTES, size = (size_t)region->size_bytes;

        if (region->kind == REGION_DEVICE)
            *here = region->address;
        if (region->kind != REGION_PINNED)
            continue;
        if (CU(err, cuMemHostAlloc, &pinned, skew + size, CU_MEMHOSTALLOC_DEVICEMAP))
            return -1;
        *here = (CUdeviceptr)memset((char *)pinned + skew, 0, size);
    }
    return 0;
}

static int variable_find(struct replay_memory *memory, const struct region *region, CUmodule module,
                         struct error *err)
{
    uint32_t index = array_index(&memory->capture->regions, region);
    const char *name = capture_name(memory->capture, region->name);
    size_t size = 0;

    if (cu.cuModuleGetGlobal(&memory->addresses[index], &size, module, name) ||
        size != (size_t)region->size_bytes)
        return error_set(err, STATUS_INPUT, "it is damaged: its code lacks the variable %.200s",
                         name);
    if (region->before != NONE)
        return 0;
    if (!(memory->first_values[index] = malloc(size)))
        return error_memory(err);
    return CU(err, cuMemcpyDtoH, memory->first_values[index], memory->addresses[index], size);
}

struct upload_batch {
    const struct chunk_place *places[BATCH_CHUNKS];
    uint32_t count;
    char *buffer;
};

static int place_read(void *context, size_t index, struct chunk_reader *reader, void *scratch,
                      struct error *err)
{
    const struct upload_batch *batch = context;

    (void)scratch;
    return chunk_read(reader, batch->places[index]->chunk, batch->buffer + index * CHUNK_BYTES,
                      err);
}

static int batch_upload(const struct replay_memory *memory, struct upload_batch *batch,
                        struct error *err)
{
    child_pulse();
    if (chunk_reader_pool_run(memory->readers, place_read, batch, batch->count, err))
        return -1;
    for (size_t i = 0; i < batch->count; i++)
        if (CU(err, cuMemcpyAsync, batch->places[i]->address,
               (CUdeviceptr)(batch->buffer + i * CHUNK_BYTES), batch->places[i]->size_bytes, NULL))
            return -1;
    batch->count = 0;
    return CU(err, cuCtxSynchronize);
}

/* How many of the places from FIRST on are neighbours that all hold zeros, or all do not. */
static uint32_t run_measure(const chunk_place_array *places, uint32_t first, size_t *size_bytes)
{
    const struct chunk_place *start = &places->items[first], *place = start;

    *size_bytes = 0;
    for (;
         place < places->items + places->count && place->address == start->address + *size_bytes &&
         (place->chunk == NONE) == (start->chunk == NONE) && (place == start || place->continues);
         place++)
        *size_bytes += place->size_bytes;
    return (uint32_t)(place - start);
}

static int zeros_fill(const chunk_place_array *places, struct error *err)
{
    size_t size_bytes;

    for (uint32_t i = 0, count; i < places->count; i += count) {
        count = run_measure(places, i, &size_bytes);
        if (places->items[i].chunk == NONE &&
            CU(err, cuMemsetD8Async, places->items[i].address, 0, size_bytes, NULL))
            return -1;
    }
    return 0;
}

int replay_memory_upload(const struct replay_memory *memory, const chunk_place_array *places,
                         struct error *err)
{
    struct upload_batch batch = {.buffer = memory->buffer};

    if (zeros_fill(places, err))
        return -1;
    array_each (place, places) {
        if (place->chunk != NONE)
            batch.places[batch.count++] = place;
        if (batch.count < BATCH_CHUNKS)
            continue;
        if (memory->shows_progress)
            phase_progress(array_index(places, place), places->count);
        if (batch_upload(memory, &batch, err))
            return -1;
    }
    return batch_upload(memory, &batch, err);
}

/* Appends the chunks of BLOB, to go to ADDRESS. WANTED says which pieces; NULL for all. */
void chunk_places_add(chunk_place_array *places, const struct capture *capture, uint32_t blob,
                      CUdeviceptr address, const bool *wanted)
{
    const struct blob *whole = &capture->blobs.items[blob];

    for (int64_t at = 0; at < whole->size_bytes; at += CHUNK_BYTES) {
        struct chunk_place place = {address + (uint64_t)at, blob_chunk(capture, blob, at),
                                    (uint32_t)MIN(whole->size_bytes - at, CHUNK_BYTES), at > 0};

        if (!wanted || wanted[whole->first_piece + at / CHUNK_BYTES])
            array_push(places, place);
    }
}

/* Lists the memory from before the steps: the pieces that are WANTED, or for NULL all. */
static void before_list(chunk_place_array *places, const struct replay_memory *memory,
                        const bool *wanted)
{
    array_each (region, &memory->capture->regions) {
        CUdeviceptr here = memory->addresses[array_index(&memory->capture->regions, region)];

        if (region->before != NONE && here)
            chunk_places_add(places, memory->capture, region->before, here, wanted);
    }
}

int replay_memory_fill(struct replay_memory *memory, const CUmodule *modules, struct error *err)
{
    array_each (region, &memory->capture->regions)
        if (region->kind == REGION_GLOBAL &&
            variable_find(memory, region, modules[region->module], err))
            return -1;

    bool *changing = changing_pieces_find(memory->capture);
    chunk_place_array all = {0};

    before_list(&memory->changing, memory, changing);
    before_list(&all, memory, NULL);
    memory->shows_progress = true;

    int rc = replay_memory_upload(memory, &all, err);

    memory->shows_progress = false;
    free(changing);
    array_free(&all);
    return rc;
}

int replay_memory_load_checkpoints(const struct replay_memory *memory, uint32_t captured_op,
                                   struct error *err)
{
    const struct capture *capture = memory->capture;
    chunk_place_array places = {0};

    for (uint32_t i = capture_first_checkpoint(capture, captured_op);
         i < capture_first_checkpoint(capture, captured_op + 1); i++)
        chunk_places_add(&places, capture, capture->checkpoints.items[i].blob,
                         capture->checkpoints.items[i].address, NULL);

    int rc = replay_memory_upload(memory, &places, err);

    array_free(&places);
    return rc;
}

CUdeviceptr replay_memory_address(const struct replay_memory *memory, uint64_t address)
{
    uint32_t region = capture_region_at(memory->capture, address);

    return region == NONE || !memory->addresses[region]
               ? address
               : memory->addresses[region] +
                     (address - memory->capture->regions.items[region].address);
}

/* Copies the changing chunks that are not zeros to the backup, or BACK from it. */
static int backup_copy(const struct replay_memory *memory, bool back, struct error *err)
{
    const chunk_place_array *places = &memory->changing;
    CUdeviceptr copy = memory->backup;
    size_t size_bytes;

    for (uint32_t i = 0, count; i < places->count; i += count) {
        CUdeviceptr home = places->items[i].address;

        count = run_measure(places, i, &size_bytes);
        if (places->items[i].chunk == NONE)
            continue;
        if (CU(err, cuMemcpyAsync, back ? home : copy, back ? copy : home, size_bytes, NULL))
            return -1;
        copy += DIVIDE_UP(size_bytes, COPY_ALIGNMENT) * COPY_ALIGNMENT;
    }
    return CU(err, cuCtxSynchronize);
}

int replay_memory_back_up(struct replay_memory *memory, bool all, struct error *err)
{
    chunk_place_array *places = &memory->changing;
    size_t size_bytes = 0, free_bytes, total_bytes;

    if (CU(err, cuMemGetInfo, &free_bytes, &total_bytes))
        return -1;
    if (all && room_bytes(memory->capture) <= (int64_t)free_bytes / 2) {
        places->count = 0;
        before_list(places, memory, NULL);
    }
    array_each (place, places)
        if (place->chunk != NONE)
            size_bytes += DIVIDE_UP(place->size_bytes, COPY_ALIGNMENT) * (size_t)COPY_ALIGNMENT;
    if (size_bytes && size_bytes <= free_bytes / 2 && !cu.cuMemAlloc(&memory->backup, size_bytes))
        return backup_copy(memory, false, err);
    memory->backup = 0;
    return 0;
}

/* Memory that the steps allocate has no contents to put back. It is cleared, as what the last run
 * left there must not pass for results that vary. */
static int allocated_clear(const struct replay_memory *memory, struct error *err)
{
    uint64_t reached = 0;

    array_each (region, &memory->capture->regions) {
        uint32_t index = array_index(&memory->capture->regions, region);
        CUdeviceptr here = memory->addresses[index];
        uint64_t start = MAX(region->address, reached);
        uint64_t end = region->address + (uint64_t)region->size_bytes;

        if (region->before != NONE)
            continue;
        if (region->kind == REGION_PINNED && region_final_blob(region) != NONE)
            memset((void *)here, 0, (size_t)region->size_bytes);
        if (memory->first_values[index] &&
            CU(err, cuMemcpyAsync, here, (CUdeviceptr)memory->first_values[index],
               (size_t)region->size_bytes, NULL))
            return -1;
        if (region->kind != REGION_DEVICE || start >= end)
            continue;
        if (CU(err, cuMemsetD8Async, start, 0, end - start, NULL))
            return -1;
        reached = end;
    }
    return 0;
}

int replay_memory_restore(const struct replay_memory *memory, struct error *err)
{
    if (CU(err, cuCtxSynchronize) || allocated_clear(memory, err))
        return -1;
    if (!memory->backup)
        return replay_memory_upload(memory, &memory->changing, err);
    return zeros_fill(&memory->changing, err) ? -1 : backup_copy(memory, true, err);
}
