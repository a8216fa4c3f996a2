#include "replay/cuda/checker.h"

#include <string.h>

#include "base/child.h"
#include "base/digest.h"
#include "base/number.h"
#include "gpu/cuda/replay_memory.h"
#include "gpu/phase.h"

/* The groups of ranges that follow those of the hooks. */
enum {
    GROUP_POISON,
    GROUP_HASH,
    GROUP_END,
};

static const struct capture *capture_of(const struct checker *checker)
{
    return checker->state->trace->capture;
}

static uint32_t group_index(const struct checker *checker, uint32_t group)
{
    return capture_of(checker)->captured_ops.count * HOOK_KINDS + group;
}

/* From ADDRESS, which lies in no region, to the next one; or LIMIT_BYTES if there is none. */
static int64_t gap_bytes(const struct capture *capture, uint64_t address, int64_t limit_bytes)
{
    const struct region *regions = capture->regions.items;
    uint32_t next = LEADING(capture->regions.count, regions[at].address <= address);

    return next < capture->regions.count ? (int64_t)(regions[next].address - address) : limit_bytes;
}

/* Adds the program's bytes from START on, where CAPTURED_OP has them, as far as they lie in
 * regions. Those at SOURCE are for a copy; it is 0 for a hash or for poison. */
static int ranges_add(struct checker *checker, uint32_t captured_op, uint64_t start,
                      int64_t size_bytes, CUdeviceptr source, uint32_t slot)
{
    const struct capture *capture = capture_of(checker);

    for (int64_t done = 0, size; done < size_bytes; done += size) {
        uint64_t address = start + (uint64_t)done;
        uint32_t index = capture_region_at(capture, address);

        if (index == NONE) {
            size = gap_bytes(capture, address, size_bytes);
            continue;
        }

        const struct region *region = &capture->regions.items[index];

        size = MIN(size_bytes - done, region->size_bytes - (int64_t)(address - region->address));

        CUdeviceptr here = loaded_capture_locate(checker->loaded, captured_op, address, &size);
        uint64_t other = source ? source + (uint64_t)done : address;

        if (region->kind != REGION_FOREIGN &&
            range_list_add(&checker->list, here, other, size, slot))
            return -1;
    }
    return 0;
}

/* The part of a substitution that lies in one chunk of a checkpoint. */
struct substitute {
    uint64_t address;
    int64_t size_bytes;
    int64_t offset; /* in the blob */
    uint32_t blob;
};
typedef ARRAY(struct substitute) substitute_array;

/* Replaces PARTS by those of HOOK. */
static void substitutes_find(substitute_array *parts, const struct capture *capture,
                             const struct verify_hook *hook)
{
    uint32_t first = capture_first_checkpoint(capture, hook->subject);
    uint32_t count = capture_first_checkpoint(capture, hook->subject + 1) - first;
    const struct checkpoint *rows = capture->checkpoints.items + first;
    uint32_t after = LEADING(count, rows[at].address <= hook->address);
    uint64_t end = hook->address + (uint64_t)hook->size_bytes;

    parts->count = 0;
    for (uint32_t i = after ? after - 1 : 0; i < count && rows[i].address < end; i++) {
        int64_t offset = (int64_t)(MAX(hook->address, rows[i].address) - rows[i].address);
        int64_t until =
            MIN((int64_t)(end - rows[i].address), capture->blobs.items[rows[i].blob].size_bytes);

        for (int64_t size; offset < until; offset += size) {
            size = MIN(until - offset, CHUNK_BYTES - offset % CHUNK_BYTES);
            array_push(parts, (struct substitute){rows[i].address + (uint64_t)offset, size, offset,
                                                  rows[i].blob});
        }
    }
}

/* Lists the chunks of PARTS that are not loaded yet, each at an offset for now. */
static void chunks_want(struct checker *checker, chunk_place_array *places,
                        const substitute_array *parts)
{
    const struct capture *capture = capture_of(checker);

    array_each (part, parts) {
        int64_t start = part->offset - part->offset % CHUNK_BYTES;
        struct chunk_place place = {
            .address = (uint64_t)places->count * CHUNK_BYTES,
            .chunk = blob_chunk(capture, part->blob, start),
            .size_bytes =
                (uint32_t)MIN(capture->blobs.items[part->blob].size_bytes - start, CHUNK_BYTES),
        };

        if (map_get(&checker->chunk_indexes, part->blob, (uint64_t)start) == NONE) {
            map_put(&checker->chunk_indexes, part->blob, (uint64_t)start,
                    checker->chunk_addresses.count + places->count);
            array_push(places, place);
        }
    }
}

/* Where the GPU has no room for them, it reads them from the host. */
static int chunks_place(struct checker *checker, chunk_place_array *places, struct error *err)
{
    size_t size_bytes = (size_t)places->count * CHUNK_BYTES;
    CUdeviceptr room;

    if (cu.cuMemAlloc(&room, size_bytes) &&
        CU(err, cuMemHostAlloc, (void **)&room, size_bytes, CU_MEMHOSTALLOC_DEVICEMAP))
        return -1;
    array_each (place, places)
        array_push(&checker->chunk_addresses, place->address += room);
    return replay_memory_upload(loaded_capture_memory(checker->loaded), places, err);
}

static int checkpoints_load(struct checker *checker, struct error *err)
{
    chunk_place_array places = {0};
    substitute_array parts = {0};

    array_each (hook, &checker->state->hooks)
        if (hook->kind == HOOK_SUBSTITUTE) {
            substitutes_find(&parts, capture_of(checker), hook);
            chunks_want(checker, &places, &parts);
        }

    int rc = places.count ? chunks_place(checker, &places, err) : 0;

    array_free(&places);
    array_free(&parts);
    return rc;
}

static int hook_list(struct checker *checker, const struct verify_hook *hook)
{
    if (hook->kind != HOOK_SUBSTITUTE)
        return ranges_add(checker, hook->captured_op, hook->address, hook->size_bytes, 0,
                          hook->subject);

    substitute_array parts = {0};

    substitutes_find(&parts, capture_of(checker), hook);

    int rc = 0;

    for (uint32_t i = 0; !rc && i < parts.count; i++) {
        const struct substitute *part = &parts.items[i];
        uint64_t within = (uint64_t)part->offset % CHUNK_BYTES;
        uint32_t chunk =
            map_get(&checker->chunk_indexes, part->blob, (uint64_t)part->offset - within);

        rc = ranges_add(checker, hook->captured_op, part->address, part->size_bytes,
                        checker->chunk_addresses.items[chunk] + within, 0);
    }
    array_free(&parts);
    return rc;
}

static CUdeviceptr range_here(const struct checker *checker, const struct verify_range *range)
{
    return replay_memory_address(loaded_capture_memory(checker->loaded),
                                 verify_range_address(checker->state, range));
}

static int group_list(struct checker *checker, uint32_t group)
{
    const struct verify_state *state = checker->state;

    array_each (range, &state->ranges)
        if ((group == GROUP_POISON ? verify_range_is_poisoned(state, range)
                                   : !verify_range_is_relocated(state, range, checker->graph)) &&
            range_list_add(&checker->list, range_here(checker, range),
                           verify_range_address(state, range), range->size_bytes,
                           array_index(&state->ranges, range)))
            return -1;
    return 0;
}

static int ranges_list(struct checker *checker)
{
    const struct verify_state *state = checker->state;
    const struct verify_hook *hooks = state->hooks.items;
    uint32_t next = 0;

    checker->list.ranges.count = 0;
    for (uint32_t i = 0; i <= group_index(checker, GROUP_END); i++) {
        checker->firsts[i] = checker->list.ranges.count;
        while (next < state->hooks.count &&
               hooks[next].captured_op * HOOK_KINDS + hooks[next].kind == i)
            if (hook_list(checker, &hooks[next++]))
                return -1;
        if (i >= group_index(checker, 0) && i < group_index(checker, GROUP_END) &&
            group_list(checker, i - group_index(checker, 0)))
            return -1;
    }
    return 0;
}

int checker_load(struct checker *checker, struct error *err)
{
    uint32_t slot_count = verify_state_slot_count(checker->state);

    if (!checker->firsts) {
        checker->firsts = indexes_new(group_index(checker, GROUP_END) + 1);
        checker->hashes = zeroed_new(slot_count, sizeof *checker->hashes);
    }
    if (checkpoints_load(checker, err))
        return -1;
    if (ranges_list(checker))
        return error_memory(err);
    return range_list_upload(&checker->list, slot_count, NULL, err);
}

static int group_launch(const struct checker *checker, enum range_kernel kernel, uint32_t index,
                        CUstream stream, struct error *err)
{
    return range_list_launch(&checker->list, kernel, checker->firsts[index],
                             checker->firsts[index + 1], stream, err);
}

int checker_poison(const struct checker *checker, struct error *err)
{
    if (group_launch(checker, RANGES_POISON, group_index(checker, GROUP_POISON), NULL, err))
        return -1;
    return range_list_collect(&checker->list, NULL, NULL, err);
}

int checker_launch(const struct checker *checker, uint32_t captured_op, CUstream stream,
                   struct launch_options options, struct error *err)
{
    uint32_t first = captured_op * HOOK_KINDS;

    /* A kernel that starts early may write before the hooks are over. */
    options.overlapped &= checker->firsts[first] == checker->firsts[first + HOOK_SUBSTITUTE];
    return group_launch(checker, RANGES_POISON, first + HOOK_POISON, stream, err) ||
                   group_launch(checker, RANGES_HASH, first + HOOK_HASH_BEFORE, stream, err) ||
                   loaded_capture_launch(checker->loaded, captured_op, stream, options, err) ||
                   group_launch(checker, RANGES_COPY, first + HOOK_SUBSTITUTE, stream, err) ||
                   group_launch(checker, RANGES_HASH, first + HOOK_HASH_AFTER, stream, err)
               ? -1
               : 0;
}

int checker_hash(struct checker *checker, struct error *err)
{
    if (CU(err, cuCtxSynchronize) ||
        group_launch(checker, RANGES_HASH, group_index(checker, GROUP_HASH), NULL, err))
        return -1;
    return range_list_collect(&checker->list, checker->hashes, NULL, err);
}

void checker_note(const struct checker *checker, struct finding *findings, uint64_t *inputs)
{
    const struct verify_state *state = checker->state;

    for (uint32_t i = 0; i < state->ranges.count; i++)
        findings[i] = (struct finding){.hash = checker->hashes[i]};
    if (inputs)
        memcpy(inputs, checker->hashes + verify_state_input_slot(state, 0),
               capture_of(checker)->captured_ops.count * sizeof *inputs);
}

/* Chunks that have been downloaded to the buffer, each with its ranges. */
struct compare_batch {
    const struct checker *checker;
    struct finding *findings;
    uint32_t count;
    struct {
        uint32_t first, end;
        uint32_t chunk, size_bytes; /* the program's */
    } chunks[BATCH_CHUNKS];
};

static void bytes_compare(struct finding *finding, const char *actual, const char *expected,
                          uint32_t size_bytes)
{
    if (!memcmp(actual, expected, size_bytes))
        return;
    for (uint32_t i = 0; i < size_bytes; i++)
        if (actual[i] != expected[i] && !finding->differing_bytes++)
            finding->first = i;
}

/* A chunk that has the hash of the program's need not be read. */
static int chunk_compare(void *context, size_t index, struct chunk_reader *reader, void *scratch,
                         struct error *err)
{
    const struct compare_batch *batch = context;
    const struct verify_state *state = batch->checker->state;
    const char *actual =
        loaded_capture_memory(batch->checker->loaded)->buffer + index * CHUNK_BYTES;
    uint32_t chunk = batch->chunks[index].chunk, size_bytes = batch->chunks[index].size_bytes;

    if (chunk == NONE)
        memset(scratch, 0, size_bytes);
    else if (digest_of(actual, size_bytes).low == state->trace->capture->chunks.items[chunk].hash)
        return 0;
    else if (chunk_read(reader, chunk, scratch, err))
        return -1;
    for (uint32_t i = batch->chunks[index].first; i < batch->chunks[index].end; i++) {
        const struct verify_range *range = &state->ranges.items[i];
        int64_t within = range->offset % CHUNK_BYTES;

        bytes_compare(&batch->findings[i], actual + within, (char *)scratch + within,
                      range->size_bytes);
    }
    return 0;
}

/* Adds the chunk of range *NEXT, if the program's is known, and moves on to the next chunk's. */
static int chunk_fetch(struct compare_batch *batch, uint32_t *next, struct error *err)
{
    const struct verify_state *state = batch->checker->state;
    const struct replay_memory *memory = loaded_capture_memory(batch->checker->loaded);
    const struct verify_range *ranges = state->ranges.items, *first = &ranges[*next];
    const struct region *region = &memory->capture->regions.items[first->region];
    int64_t start = first->offset - first->offset % CHUNK_BYTES;
    uint32_t blob = region_final_blob(region);
    __auto_type chunk = &batch->chunks[batch->count];

    chunk->first = *next;
    while (*next < state->ranges.count && ranges[*next].region == first->region &&
           ranges[*next].offset < start + CHUNK_BYTES)
        ++*next;
    if (blob == NONE)
        return 0;
    chunk->end = *next;
    chunk->chunk = blob_chunk(memory->capture, blob, start);
    chunk->size_bytes = (uint32_t)MIN(region->size_bytes - start, CHUNK_BYTES);
    return CU(err, cuMemcpyAsync,
              (CUdeviceptr)memory->buffer + (size_t)batch->count++ * CHUNK_BYTES,
              range_here(batch->checker, first) - (uint64_t)(first->offset - start),
              chunk->size_bytes, NULL);
}

/* Relocated bytes are gone by now. They were right if they had the hash that they have on one
 * stream, and were right there. */
static void relocated_compare(const struct checker *checker, struct finding *findings)
{
    const struct verify_state *state = checker->state;

    array_each (range, &state->ranges) {
        uint32_t i = array_index(&state->ranges, range);

        if (verify_range_is_relocated(state, range, checker->graph))
            findings[i] = findings[i].hash == state->serial[i].hash
                              ? state->serial[i]
                              : (struct finding){findings[i].hash, range->size_bytes, 0};
    }
}

int checker_compare(const struct checker *checker, struct finding *findings, struct error *err)
{
    struct compare_batch batch = {.checker = checker, .findings = findings};
    uint32_t count = checker->state->ranges.count;

    phase_enter("comparing the memory with the program's");
    for (uint32_t next = 0; next < count; batch.count = 0) {
        child_pulse();
        phase_progress(next, count);
        while (next < count && batch.count < BATCH_CHUNKS)
            if (chunk_fetch(&batch, &next, err))
                return -1;
        if (CU(err, cuCtxSynchronize) ||
            chunk_reader_pool_run(loaded_capture_memory(checker->loaded)->readers, chunk_compare,
                                  &batch, batch.count, err))
            return -1;
    }
    relocated_compare(checker, findings);
    return 0;
}
