#include "replay/audit.h"

#include <string.h>

#include "base/child.h"
#include "base/number.h"

struct history {
    uint32_t opener, writer;
    bool touched;
};

static struct history *histories_new(const struct cells *cells, const struct capture *capture)
{
    struct history *histories = zeroed_new(cells->bounds.count, sizeof *histories);

    for (uint32_t i = 0; histories && i < cells->bounds.count; i++)
        histories[i] = (struct history){NONE, NONE, false};
    array_each (touch, &capture->touches) {
        uint32_t end = cell_at(cells, touch_end(touch));

        for (uint32_t cell = cell_at(cells, touch->address); histories && cell < end; cell++) {
            struct history *history = &histories[cell];

            if (!history->touched && touch->exact && touch->access == ACCESS_WRITE)
                history->opener = touch->deed;
            if (touch_writes(touch))
                history->writer = touch->deed;
            history->touched = true;
        }
    }
    return histories;
}

/* Adds the bytes of REGION from START to END, which have one HISTORY. */
static int parcels_add(struct audit *audit, uint32_t region, int64_t start, int64_t end,
                       const struct history *history)
{
    for (int64_t size; start < end; start += size) {
        struct parcel *last =
            audit->parcels.count ? &audit->parcels.items[audit->parcels.count - 1] : NULL;

        size = MIN(end - start, CHUNK_BYTES - start % CHUNK_BYTES);
        if (last && start % CHUNK_BYTES && last->region == region &&
            last->offset + last->size_bytes == start && last->writer == history->writer &&
            last->opener == history->opener)
            last->size_bytes += (uint32_t)size;
        else if (array_push(&audit->parcels, (struct parcel){start, (uint32_t)size, region,
                                                             history->writer, history->opener}))
            return -1;
    }
    return 0;
}

/* Adds the bytes from START to END, which no deed is known to write, as far as they lie in chunks
 * that the program changed. The host may write pinned memory. */
static int gap_add(struct audit *audit, const struct region *region, int64_t start, int64_t end)
{
    const struct capture *capture = audit->trace->capture;

    if (!audit->against_program || region->kind == REGION_PINNED || region->before == NONE ||
        region->after == NONE)
        return 0;
    for (int64_t next; start < end; start = next) {
        next = MIN(end, start - start % CHUNK_BYTES + CHUNK_BYTES);
        if (blob_chunk(capture, region->before, start) !=
                blob_chunk(capture, region->after, start) &&
            parcels_add(audit, array_index(&capture->regions, region), start, next,
                        &(struct history){NONE, NONE, false}))
            return -1;
    }
    return 0;
}

/* Where regions overlap, the bytes go to the one that has contents at the end, if any has. */
static int region_cut(struct audit *audit, const struct region *region, const struct cells *cells,
                      struct history *histories)
{
    uint32_t index = array_index(&audit->trace->capture->regions, region);
    uint64_t end = region->address + (uint64_t)region->size_bytes;
    const uint64_t *bounds = cells->bounds.items;
    uint32_t first = cell_at(cells, region->address + 1);
    int64_t reached = 0;

    for (uint32_t cell = first ? first - 1 : 0;
         cell + 1 < cells->bounds.count && bounds[cell] < end; cell++) {
        if (histories[cell].writer == NONE)
            continue;

        int64_t start = (int64_t)(MAX(bounds[cell], region->address) - region->address);

        if (gap_add(audit, region, reached, start))
            return -1;
        reached = (int64_t)(MIN(bounds[cell + 1], end) - region->address);
        if (parcels_add(audit, index, start, reached, &histories[cell]))
            return -1;
        if (bounds[cell] >= region->address && bounds[cell + 1] <= end)
            histories[cell].writer = NONE;
    }
    return gap_add(audit, region, reached, region->size_bytes);
}

static int parcels_cut(struct audit *audit)
{
    const struct capture *capture = audit->trace->capture;
    struct cells cells = {0};
    struct history *histories = cells_cut(&cells, capture) ? NULL : histories_new(&cells, capture);
    int rc = histories ? 0 : -1;

    for (int ended = 1; ended >= 0; ended--)
        array_each (region, &capture->regions)
            if (!rc && region->kind != REGION_FOREIGN && (region->after != NONE) == ended)
                rc = region_cut(audit, region, &cells, histories);
    free(histories);
    cells_free(&cells);
    return rc;
}

int audit_open(struct audit *audit, const struct trace *trace, bool against_program,
               struct error *err)
{
    const struct capture *capture = trace->capture;

    audit->trace = trace;
    audit->against_program = against_program;
    if (parcels_cut(audit) || dependences_find(&audit->dependences, capture))
        return error_memory(err);

    size_t count = audit->parcels.count;

    audit->initial = shared_new(4 * count * sizeof *audit->initial);
    audit->real = zeroed_new(capture->deeds.count, sizeof *audit->real);
    if (!audit->initial || !audit->real)
        return error_memory(err);
    audit->serial[0] = audit->initial + count;
    audit->serial[1] = audit->initial + 2 * count;
    audit->scheduled = audit->initial + 3 * count;
    array_each (deed, &capture->deeds)
        audit->real[array_index(&capture->deeds, deed)] = deed->kind != DEED_OPAQUE;
    return 0;
}

void audit_close(struct audit *audit)
{
    array_free(&audit->parcels);
    array_free(&audit->dependences);
    shared_free(audit->initial);
    free(audit->real);
}

void audit_cast(struct audit *audit, const struct graph *graph, const struct role *roles)
{
    memset(audit->real, 0, audit->trace->capture->deeds.count * sizeof *audit->real);
    for (uint32_t i = 0; i < graph->tasks.count; i++)
        if (roles[i].deed != NONE)
            audit->real[roles[i].deed] = true;
}

/* What is known of a deed, as flags. */
enum {
    DEED_ATOMIC = 1 << 0,
    DEED_FEEDS_VARYING = 1 << 1, /* it, or a deed that uses its results, was seen to vary */
    /* These pass to the deeds that use its results. */
    DEED_VARIES = 1 << 2,
    DEED_AFTER_STAND_IN = 1 << 3,
    DEED_AFTER_ATOMIC = 1 << 4,
    DEED_INHERITED = DEED_VARIES | DEED_AFTER_STAND_IN | DEED_AFTER_ATOMIC,
};

/* The kernel whose atomic updates varied may have had its own results overwritten since. So every
 * such kernel that leads to a varying one is taken to vary. */
static void doubts_spread(uint8_t *doubts, const struct audit *audit)
{
    const struct capture *capture = audit->trace->capture;
    const struct dependence *dependences = audit->dependences.items;

    array_each (touch, &capture->touches)
        doubts[touch->deed] |=
            touch->access & ACCESS_ATOMIC && touch->exact ? DEED_ATOMIC | DEED_AFTER_ATOMIC : 0;
    for (uint32_t i = 0; i < audit->parcels.count; i++)
        if (audit->parcels.items[i].writer != NONE &&
            audit->serial[0][i].hash != audit->serial[1][i].hash)
            doubts[audit->parcels.items[i].writer] |= DEED_VARIES | DEED_FEEDS_VARYING;
    for (uint32_t i = audit->dependences.count; i--;)
        if (dependences[i].needs & NEEDS_VALUE)
            doubts[dependences[i].src] |= doubts[dependences[i].dst] & DEED_FEEDS_VARYING;
    for (uint32_t i = 0; i < capture->deeds.count; i++) {
        if (doubts[i] & DEED_ATOMIC && doubts[i] & DEED_FEEDS_VARYING)
            doubts[i] |= DEED_VARIES;
        if (!audit->real[i])
            doubts[i] |= DEED_AFTER_STAND_IN;
    }
    for (uint32_t i = 0; i < audit->dependences.count; i++)
        if (dependences[i].needs & NEEDS_VALUE)
            doubts[dependences[i].dst] |= doubts[dependences[i].src] & DEED_INHERITED;
}

static uint64_t parcel_address(const struct audit *audit, const struct parcel *parcel)
{
    return audit->trace->capture->regions.items[parcel->region].address + (uint64_t)parcel->offset;
}

static bool is_relocated(const struct audit *audit, const struct parcel *parcel,
                         const struct graph *graph)
{
    const struct relocation *moves = graph->relocations.items;
    uint64_t address = parcel_address(audit, parcel);

    for (uint32_t i = LEADING(graph->relocations.count, moves[at].deed < parcel->writer);
         i < graph->relocations.count && moves[i].deed == parcel->writer; i++)
        if (moves[i].address < address + parcel->size_bytes &&
            address < moves[i].address + (uint64_t)moves[i].size_bytes)
            return true;
    return false;
}

/* The host is free to change what it has downloaded, and a replay does not follow it in that. */
static bool is_comparable(const struct audit *audit, uint32_t index)
{
    const struct capture *capture = audit->trace->capture;
    const struct parcel *parcel = &audit->parcels.items[index];
    const struct region *region = &capture->regions.items[parcel->region];

    return !audit->against_program ||
           (region->after != NONE && !(region->kind == REGION_PINNED &&
                                       capture->deeds.items[parcel->writer].kind == DEED_COPY &&
                                       audit->serial[0][index].differing_bytes));
}

static void difference_name(struct verification *verification, const struct audit *audit,
                            uint32_t index, const uint8_t *doubts)
{
    const struct capture *capture = audit->trace->capture;
    const struct parcel *parcel = &audit->parcels.items[index];
    const struct touch *touch =
        &capture->touches.items[capture_first_touch(capture, parcel->writer)];

    verification->op = capture->deeds.items[parcel->writer].op;
    verification->address = parcel_address(audit, parcel) + audit->scheduled[index].first;
    verification->after_atomics = doubts[parcel->writer] & DEED_AFTER_ATOMIC;
    while (touch_end(touch) <= verification->address)
        touch++;
    verification->buffer = touch->address;
    verification->buffer_bytes = touch->size_bytes;
}

/* Stand-ins' originals, and kernels that vary, may have written elsewhere than is known. DOUBTS are
 * those of all deeds together. */
static void gap_judge(struct verification *verification, const struct audit *audit, uint32_t index,
                      uint8_t doubts)
{
    const struct finding *finding = &audit->scheduled[index];
    int64_t *count = doubts & DEED_AFTER_STAND_IN ? &verification->stand_in_bytes
                     : doubts & DEED_VARIES       ? &verification->varying_bytes
                                                  : &verification->unexplained_bytes;

    if (!verification->unexplained_bytes)
        verification->unexplained_address =
            parcel_address(audit, &audit->parcels.items[index]) + finding->first;
    *count += finding->differing_bytes;
    verification->written_bytes += finding->differing_bytes;
}

int audit_judge(struct verification *verification, const struct audit *audit,
                const struct graph *graph, struct error *err)
{
    const struct capture *capture = audit->trace->capture;
    uint8_t *doubts = zeroed_new(capture->deeds.count, sizeof *doubts);
    uint8_t any_doubts = 0;
    uint32_t first = NONE;

    if (!doubts)
        return error_memory(err);
    *verification = (struct verification){.op = NONE, .varying_op = NONE};
    doubts_spread(doubts, audit);
    for (uint32_t i = capture->deeds.count; i--;) {
        any_doubts |= doubts[i];
        if (doubts[i] & DEED_VARIES)
            verification->varying_op = capture->deeds.items[i].op;
    }
    array_each (parcel, &audit->parcels) {
        uint32_t i = array_index(&audit->parcels, parcel);
        bool unlike_serial = audit->scheduled[i].hash != audit->serial[0][i].hash;
        uint32_t differing = audit->against_program ? audit->scheduled[i].differing_bytes
                                                    : unlike_serial * parcel->size_bytes;

        if (parcel->writer == NONE) {
            gap_judge(verification, audit, i, any_doubts);
            continue;
        }
        verification->written_bytes += parcel->size_bytes;
        if (doubts[parcel->writer] & DEED_AFTER_STAND_IN) {
            verification->stand_in_bytes += parcel->size_bytes;
        } else if (doubts[parcel->writer] & DEED_VARIES) {
            verification->varying_bytes += parcel->size_bytes;
        } else if (is_comparable(audit, i) && !is_relocated(audit, parcel, graph)) {
            if (differing || audit->initial[i].hash != audit->scheduled[i].hash)
                verification->checked_bytes += parcel->size_bytes;
            verification->differing_bytes += differing;
            verification->serial_differs |= audit->serial[0][i].differing_bytes != 0;
            if (differing && (first == NONE || parcel->writer < audit->parcels.items[first].writer))
                first = i;
        }
    }
    if (first != NONE)
        difference_name(verification, audit, first, doubts);
    free(doubts);
    return 0;
}
