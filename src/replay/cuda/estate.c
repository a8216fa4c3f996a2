#include "replay/cuda/estate.h"

#include <inttypes.h>
#include <string.h>

#include "base/child.h"
#include "base/digest.h"
#include "base/number.h"
#include "base/time.h"
#include "replay/room.h"

enum {
    PAGE_BYTES = 4096,
    /* On a GPU that is shared, each wait costs a time slice; so one serves many chunks. */
    BUFFER_BYTES = 32 * CHUNK_BYTES,
};

static int span_reserve(struct span span, struct error *err)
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

static int span_map(struct span span, CUdevice device, struct error *err)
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
    int rc = room_spans_find(&reserved, capture) || granules_find(&mapped, capture)
                 ? error_memory(err)
                 : 0;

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

static void writes_note(struct estate *estate)
{
    const struct capture *capture = estate->capture;
    const struct region *regions = capture->regions.items;

    array_each (touch, &capture->touches) {
        uint64_t end = touch_end(touch);

        for (uint32_t i = LEADING(capture->regions.count, regions[at].reach <= touch->address);
             touch_writes(touch) && i < capture->regions.count && regions[i].address < end; i++) {
            int64_t from = (int64_t)(MAX(touch->address, regions[i].address) - regions[i].address);
            int64_t until = MIN((int64_t)(end - regions[i].address), regions[i].size_bytes);

            for (; regions[i].before != NONE && from < until;
                 from += CHUNK_BYTES - from % CHUNK_BYTES)
                estate->written[capture->blobs.items[regions[i].before].first_piece +
                                from / CHUNK_BYTES] = true;
        }
    }
}

int estate_open(struct estate *estate, const struct capture *capture, struct error *err)
{
    void *pinned;

    *estate = (struct estate){
        .capture = capture,
        .addresses = zeroed_new(capture->regions.count, sizeof *estate->addresses),
        .written = zeroed_new(capture->pieces.count, sizeof *estate->written),
        .first_values = zeroed_new(capture->regions.count, sizeof *estate->first_values),
    };
    if (!estate->addresses || !estate->written || !estate->first_values)
        return error_memory(err);
    if (device_map(capture, err) || !(estate->vault = vault_open(capture, err)) ||
        CU(err, cuMemHostAlloc, &pinned, BUFFER_BYTES, 0))
        return -1;
    estate->buffer = pinned;
    array_each (region, &capture->regions) {
        CUdeviceptr *here = &estate->addresses[array_index(&capture->regions, region)];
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
    writes_note(estate);
    return 0;
}

static int variable_find(struct estate *estate, const struct region *region, CUmodule module,
                         struct error *err)
{
    uint32_t index = array_index(&estate->capture->regions, region);
    const char *name = capture_name(estate->capture, region->name);
    size_t size = 0;

    if (cu.cuModuleGetGlobal(&estate->addresses[index], &size, module, name) ||
        size != (size_t)region->size_bytes)
        return error_set(err, STATUS_INPUT, "it is damaged: its code lacks the variable %.200s",
                         name);
    if (region->before != NONE)
        return 0;
    if (!(estate->first_values[index] = malloc(size)))
        return error_memory(err);
    return CU(err, cuMemcpyDtoH, estate->first_values[index], estate->addresses[index], size);
}

int estate_furnish(struct estate *estate, const CUmodule *modules, struct error *err)
{
    array_each (region, &estate->capture->regions)
        if (region->kind == REGION_GLOBAL &&
            variable_find(estate, region, modules[region->module], err))
            return -1;
    return estate_restore(estate, true, err);
}

CUdeviceptr estate_address(const struct estate *estate, uint64_t address)
{
    uint32_t region = capture_region_at(estate->capture, address);

    return region == NONE || !estate->addresses[region]
               ? address
               : estate->addresses[region] +
                     (address - estate->capture->regions.items[region].address);
}

/* The GPU may still be copying out of the first *USED bytes of the buffer. */
static int region_restore(const struct estate *estate, const struct region *region, bool all,
                          size_t *used, struct error *err)
{
    const struct capture *capture = estate->capture;
    CUdeviceptr here = estate->addresses[array_index(&capture->regions, region)];
    uint32_t piece = capture->blobs.items[region->before].first_piece;

    for (int64_t offset = 0; offset < region->size_bytes; offset += CHUNK_BYTES, piece++) {
        size_t size = (size_t)MIN(region->size_bytes - offset, CHUNK_BYTES);
        uint32_t chunk = capture->pieces.items[piece].chunk;

        if (!all && !estate->written[piece] && region->after != NONE &&
            blob_chunk(capture, region->after, offset) == chunk)
            continue;
        child_pulse();
        if (chunk == NONE && region->kind == REGION_DEVICE) {
            if (CU(err, cuMemsetD8Async, here + (uint64_t)offset, 0, size, NULL))
                return -1;
            continue;
        }
        if (*used + size > BUFFER_BYTES) {
            if (CU(err, cuStreamSynchronize, NULL))
                return -1;
            *used = 0;
        }

        char *room = estate->buffer + *used;

        if (vault_read(estate->vault, region->before, offset, (int64_t)size, room, err) ||
            CU(err, cuMemcpyAsync, here + (uint64_t)offset, (CUdeviceptr)room, size, NULL))
            return -1;
        *used += size;
    }
    return 0;
}

int estate_restore(const struct estate *estate, bool all, struct error *err)
{
    size_t used = 0;

    if (CU(err, cuCtxSynchronize))
        return -1;
    array_each (region, &estate->capture->regions) {
        uint32_t index = array_index(&estate->capture->regions, region);

        /* What the last run left there must not pass for results that vary. */
        if (region->kind == REGION_PINNED && region->before == NONE && region->after != NONE)
            memset((void *)estate->addresses[index], 0, (size_t)region->size_bytes);
        if (region->before != NONE && estate->addresses[index] &&
            region_restore(estate, region, all, &used, err))
            return -1;
        if (estate->first_values[index] &&
            CU(err, cuMemcpyAsync, estate->addresses[index],
               (CUdeviceptr)estate->first_values[index], (size_t)region->size_bytes, NULL))
            return -1;
    }
    return CU(err, cuCtxSynchronize);
}

int estate_poison(const struct estate *estate, const struct audit *audit, struct error *err)
{
    array_each (parcel, &audit->parcels) {
        CUdeviceptr here = estate->addresses[parcel->region] + (uint64_t)parcel->offset;

        if (!parcel_is_poisoned(audit, parcel))
            continue;
        child_pulse();
        if (estate->capture->regions.items[parcel->region].kind == REGION_PINNED)
            memset((void *)here, POISON, parcel->size_bytes);
        else if (CU(err, cuMemsetD8Async, here, POISON, parcel->size_bytes, NULL))
            return -1;
    }
    return CU(err, cuCtxSynchronize);
}

static struct finding finding_of(const char *actual, const char *expected, uint32_t size)
{
    struct finding finding = {.hash = digest_of(actual, size).low};

    if (expected && memcmp(actual, expected, size) != 0)
        for (uint32_t i = 0; i < size; i++)
            if (actual[i] != expected[i] && !finding.differing_bytes++)
                finding.first = i;
    return finding;
}

static int64_t chunk_offset(const struct parcel *parcel)
{
    return parcel->offset - parcel->offset % CHUNK_BYTES;
}

static int64_t chunk_size(const struct estate *estate, const struct parcel *parcel)
{
    return MIN(estate->capture->regions.items[parcel->region].size_bytes - chunk_offset(parcel),
               CHUNK_BYTES);
}

static bool opens_chunk(const struct parcel *parcel, const struct parcel *first)
{
    return parcel == first || parcel[-1].region != parcel->region ||
           chunk_offset(parcel - 1) != chunk_offset(parcel);
}

/* Downloads the chunks of the parcels from FIRST on, as far as the buffer's room after its first
 * chunk allows, and moves *END back to there. */
static int batch_fetch(const struct estate *estate, const struct parcel *first,
                       const struct parcel **end, struct error *err)
{
    int64_t used = CHUNK_BYTES;

    child_pulse();
    for (const struct parcel *parcel = first; parcel < *end; parcel++) {
        int64_t size = chunk_size(estate, parcel);

        if (!opens_chunk(parcel, first))
            continue;
        if (used + size > BUFFER_BYTES)
            *end = parcel;
        else if (CU(err, cuMemcpyAsync, (CUdeviceptr)(estate->buffer + used),
                    estate->addresses[parcel->region] + (uint64_t)chunk_offset(parcel),
                    (size_t)size, NULL))
            return -1;
        used += size;
    }
    return CU(err, cuStreamSynchronize, NULL);
}

/* The program's bytes go to the buffer's first chunk. */
static int batch_compare(const struct estate *estate, const struct parcel *first,
                         const struct parcel *end, struct finding *findings, bool against_program,
                         struct error *err)
{
    const char *actual = NULL, *next = estate->buffer + CHUNK_BYTES;

    for (const struct parcel *parcel = first; parcel < end; parcel++) {
        uint32_t after =
            against_program ? estate->capture->regions.items[parcel->region].after : NONE;
        int64_t within = parcel->offset % CHUNK_BYTES, size = chunk_size(estate, parcel);

        if (opens_chunk(parcel, first)) {
            actual = next;
            next += size;
            if (after != NONE &&
                vault_read(estate->vault, after, chunk_offset(parcel), size, estate->buffer, err))
                return -1;
        }
        *findings++ = finding_of(actual + within, after == NONE ? NULL : estate->buffer + within,
                                 parcel->size_bytes);
    }
    return 0;
}

int estate_inspect(const struct estate *estate, const struct audit *audit, struct finding *findings,
                   bool against_program, struct error *err)
{
    if (CU(err, cuCtxSynchronize))
        return -1;
    for (uint32_t done = 0; done < audit->parcels.count;) {
        const struct parcel *first = audit->parcels.items + done;
        const struct parcel *end = audit->parcels.items + audit->parcels.count;

        if (batch_fetch(estate, first, &end, err) ||
            batch_compare(estate, first, end, findings + done, against_program, err))
            return -1;
        done += (uint32_t)(end - first);
    }
    return 0;
}
