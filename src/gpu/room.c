#include "gpu/room.h"

#include <sys/mman.h>

#include "base/number.h"

/* The driver hands out addresses in blocks of this size, and two reservations cannot share one. */
#define BLOCK_BYTES (UINT64_C(32) << 20)
#define JOINED_BYTES (UINT64_C(1) << 30)

/* Below this lie the driver's own fixed ranges, which no other start would move. */
#define SHUFFLED_FROM (UINT64_C(1) << 44)

/* More than this process and a child's driver will map before that reserves the addresses. */
#define HEADROOM_BYTES (UINT64_C(16) << 30)

static void spans_round(span_array *spans, const struct capture *capture, uint64_t unit,
                        uint64_t gap_bytes)
{
    uint32_t first = spans->count;

    array_each (region, &capture->regions) {
        struct address_span span = {
            region->address / unit * unit,
            DIVIDE_UP(region->address + (uint64_t)region->size_bytes, unit) * unit};
        struct address_span *last = spans->count > first ? &spans->items[spans->count - 1] : NULL;

        if (region->kind != REGION_DEVICE)
            continue;
        if (last && span.start <= last->end + gap_bytes)
            last->end = MAX(last->end, span.end);
        else
            array_push(spans, span);
    }
}

void granules_find(span_array *spans, const struct capture *capture)
{
    spans_round(spans, capture, GRANULE_BYTES, 0);
}

void room_spans_find(span_array *spans, const struct capture *capture)
{
    spans_round(spans, capture, BLOCK_BYTES, JOINED_BYTES);
}

int64_t room_bytes(const struct capture *capture)
{
    uint64_t size_bytes = 0, reached = 0;

    array_each (region, &capture->regions) {
        uint64_t end = region->address + (uint64_t)region->size_bytes;

        if (region->kind == REGION_DEVICE && end > reached) {
            size_bytes += end - MAX(reached, region->address);
            reached = end;
        }
    }
    return (int64_t)size_bytes;
}

static void written_pieces_mark(bool *changing, const struct capture *capture,
                                const struct mem_access *mem_access)
{
    const struct region *regions = capture->regions.items;
    uint64_t end = mem_access_end(mem_access);

    for (uint32_t i = LEADING(capture->regions.count, regions[at].reach <= mem_access->address);
         i < capture->regions.count && regions[i].address < end; i++) {
        int64_t from = (int64_t)(MAX(mem_access->address, regions[i].address) - regions[i].address);
        int64_t until = MIN((int64_t)(end - regions[i].address), regions[i].size_bytes);

        for (; regions[i].before != NONE && from < until; from += CHUNK_BYTES - from % CHUNK_BYTES)
            changing[capture->blobs.items[regions[i].before].first_piece + from / CHUNK_BYTES] =
                true;
    }
}

/* A region that was freed has no `after`, and others may have been given its addresses. */
bool *changing_pieces_find(const struct capture *capture)
{
    bool *changing = zeroed_new(capture->pieces.count, sizeof *changing);

    array_each (region, &capture->regions)
        for (int64_t at = 0; region->before != NONE && at < region->size_bytes; at += CHUNK_BYTES)
            changing[capture->blobs.items[region->before].first_piece + at / CHUNK_BYTES] =
                region->after == NONE ||
                blob_chunk(capture, region->before, at) != blob_chunk(capture, region->after, at);
    array_each (mem_access, &capture->mem_accesses)
        if (mem_access_writes(mem_access))
            written_pieces_mark(changing, capture, mem_access);
    return changing;
}

int64_t room_backup_bytes(const struct capture *capture)
{
    bool *changing = changing_pieces_find(capture);
    int64_t size_bytes = 0;

    for (uint32_t i = 0; i < capture->pieces.count; i++)
        if (changing[i] && capture->pieces.items[i].chunk != NONE)
            size_bytes += capture->chunks.items[capture->pieces.items[i].chunk].size_bytes;
    free(changing);
    return size_bytes;
}

static void *probe_map(uint64_t address, uint64_t size_bytes)
{
    return mmap((void *)address, size_bytes, PROT_NONE,
                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (address ? MAP_FIXED_NOREPLACE : 0),
                -1, 0);
}

static bool span_is_free(struct address_span span)
{
    void *got = probe_map(span.start, span.end - span.start);

    if (got != MAP_FAILED)
        munmap(got, span.end - span.start);
    return got == (void *)span.start;
}

/* Holding them would be surer, but the driver never grants what was taken when it started. */
bool room_is_free(const struct capture *capture)
{
    span_array spans = {0};
    void *headroom = probe_map(0, HEADROOM_BYTES);
    bool vacant = true;

    room_spans_find(&spans, capture);
    array_each (span, &spans)
        vacant = vacant && (span->start < SHUFFLED_FROM || span_is_free(*span));
    if (headroom != MAP_FAILED)
        munmap(headroom, HEADROOM_BYTES);
    array_free(&spans);
    return vacant;
}
