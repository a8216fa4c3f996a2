#include "replay/footprint/cuda/maps.h"

#include <string.h>

#include "base/number.h"
#include "replay/footprint/operand.h"

enum {
    MAP_BYTES = sizeof(CUtensorMap),
    PEEK_BYTES = 4096,       /* behind an argument, that are searched for further pointers */
    POISONED = ACCESS_WRITE, /* labels, for taking one list of ranges from another */
    SPARED = ACCESS_READ,
};

static bool driver_encode(const struct sample_tensor *sample, uint8_t bytes[DESCRIPTOR_BYTES])
{
    const cuuint32_t box[] = {sample->box_width, 1, 1, 1, 1}, steps[] = {1, 1, 1, 1, 1};
    bool wide = sample->interleave == CU_TENSOR_MAP_INTERLEAVE_32B;
    CUtensorMap map = {0};

    if (cu.cuTensorMapEncodeTiled(
            &map, sample->type, sample->rank, (void *)(uintptr_t)sample->address, sample->counts,
            sample->strides_bytes, box, steps, sample->interleave,
            wide ? CU_TENSOR_MAP_SWIZZLE_32B : CU_TENSOR_MAP_SWIZZLE_NONE,
            CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE))
        return false;
    memcpy(bytes, &map, DESCRIPTOR_BYTES);
    return true;
}

void maps_open(struct maps *maps, const struct trace *trace, const struct code *code,
               const struct loaded_capture *loaded, struct access_marker *marker)
{
    const struct capture *capture = trace->capture;

    maps->trace = trace;
    maps->code = code;
    maps->probe = (struct poison_probe){.marker = marker, .loaded = loaded};
    descriptor_learn(&maps->layout, driver_encode, marker->job.marks.bitmaps);
    array_each (region, &capture->regions) {
        uint64_t here =
            loaded_capture_region_address(loaded, array_index(&capture->regions, region));
        uint64_t there = region->address, size = (uint64_t)region->size_bytes;

        if (here) {
            array_push(&maps->to_program, (struct shift){here, here + size, there - here});
            array_push(&maps->to_here, (struct shift){there, there + size, here - there});
        }
    }
    shifts_settle(&maps->to_program);
    shifts_settle(&maps->to_here);
}

/* Finds the operands of CAPTURED_OP, and what is known of it without a probe. */
static void kernel_take(struct maps *maps, uint32_t index, struct evidence *evidence)
{
    const struct capture *capture = maps->trace->capture;
    const struct captured_op *captured_op = &capture->captured_ops.items[index];
    uint32_t name = capture->functions.items[captured_op->function].name;

    *evidence = (struct evidence){.uses = maps->code->uses[captured_op->function],
                                  .dense = kernel_is_dense(capture_name(capture, name))};
    maps->operands.count = 0;
    if (!(evidence->uses & (USES_MAPS | USES_UNKNOWN)) || !captured_op->argument_bytes)
        return;
    operands_find(&maps->operands, &maps->layout, capture,
                  captured_op_arguments(capture, captured_op), captured_op->argument_bytes);
}

static void operand_add(mem_access_array *mem_accesses, uint32_t captured_op,
                        const struct operand *operand, struct evidence evidence)
{
    struct mem_access like = operand_judge(operand, evidence);

    like.captured_op = captured_op;
    if (like.access)
        mem_accesses_add_tensor(mem_accesses, operand->tensor, like);
}

static void unprobed_add(const struct maps *maps, mem_access_array *mem_accesses,
                         uint32_t captured_op, struct evidence evidence)
{
    array_each (operand, &maps->operands)
        operand_add(mem_accesses, captured_op, operand, evidence);
}

/* Adds the regions that the first bytes at the program's ADDRESS point into. */
static int pointers_follow(struct maps *maps, uint64_t address, struct mem_access like,
                           struct error *err)
{
    const struct capture *capture = maps->trace->capture;
    uint32_t index = address % sizeof address ? NONE : capture_region_at(capture, address);
    CUdeviceptr here = index == NONE ? 0 : loaded_capture_region_address(maps->probe.loaded, index);
    uint8_t bytes[PEEK_BYTES];

    if (!here)
        return 0;

    const struct region *region = &capture->regions.items[index];
    uint64_t offset = address - region->address;
    size_t size_bytes = MIN((uint64_t)region->size_bytes - offset, sizeof bytes);

    if (CU(err, cuMemcpyDtoH, bytes, here + offset, size_bytes))
        return -1;
    mem_accesses_add_named(&maps->found, capture, bytes, size_bytes, like.captured_op, like.access);
    return 0;
}

/* A kernel that cannot be bounded may use any allocation that its arguments name, or that is named
 * by what they point to: a table of pointers, or descriptors in memory. */
static int unbounded_add(struct maps *maps, uint32_t index, uint8_t uses, struct error *err)
{
    const struct capture *capture = maps->trace->capture;
    const struct captured_op *captured_op = &capture->captured_ops.items[index];
    bool writes = uses & (USES_MAP_STORES | USES_MAP_REDUCTIONS | USES_BULK_COPIES);
    struct mem_access like = {.captured_op = index,
                              .access = ACCESS_READ | (writes ? ACCESS_WRITE : 0)};
    uint64_t word;

    for (size_t at = 0; at + sizeof word <= captured_op->argument_bytes; at += sizeof word) {
        memcpy(&word, captured_op_arguments(capture, captured_op) + at, sizeof word);
        if (pointers_follow(maps, word, like, err))
            return -1;
    }
    mem_accesses_add_arguments(&maps->found, capture, index, like.access);
    return 0;
}

/* A kernel publishes a descriptor of its own making by an atomic copy. */
static int making_detect(struct maps *maps, const mem_access_array *marked, bool *makes,
                         struct error *err)
{
    uint8_t bytes[DESCRIPTOR_BYTES];
    operand_array made = {0};
    int rc = 0;

    for (uint32_t i = 0; !rc && !made.count && i < marked->count; i++) {
        const struct mem_access *mem_access = &marked->items[i];

        if (mem_access->access != ACCESS_ATOMIC || !mem_access->exact ||
            mem_access->address % MAP_BYTES || mem_access->size_bytes % MAP_BYTES)
            continue;
        rc = CU(err, cuMemcpyDtoH, bytes, mem_access->address, sizeof bytes);
        if (!rc)
            operands_find(&made, &maps->layout, maps->trace->capture, bytes, sizeof bytes);
    }
    *makes = made.count;
    array_free(&made);
    return rc;
}

int maps_observe(struct maps *maps, uint32_t captured_op, const mem_access_array *marked,
                 struct error *err)
{
    struct evidence evidence;

    kernel_take(maps, captured_op, &evidence);

    bool uses_maps = evidence.uses & USES_MAPS, unbounded = uses_maps && !maps->operands.count;

    if (uses_maps && !unbounded && making_detect(maps, marked, &unbounded, err))
        return -1;
    unbounded |= evidence.uses & USES_BULK_COPIES && !maps->bulk_seen;
    maps->any_used |= unbounded || maps->operands.count;
    if (unbounded && unbounded_add(maps, captured_op, evidence.uses, err))
        return -1;

    bool only_reads = !(evidence.uses & (USES_MAP_STORES | USES_MAP_REDUCTIONS | USES_UNKNOWN));
    bool awaits = !unbounded && maps->operands.count && (evidence.dense || !only_reads);

    if (awaits)
        array_push(&maps->unprobed, captured_op);
    else
        unprobed_add(maps, &maps->found, captured_op, evidence);
    return 0;
}

/* Makes a group of OPERAND's rows, or for NULL of what the patches have SEEN CAPTURED_OP write.
 * Counters and locks, which they saw it both read and write, are in no operand's: poison might hang
 * it. */
static void group_add(struct maps *maps, uint32_t captured_op, const struct operand *operand,
                      const mem_access_array *seen)
{
    mem_access_array *ranges = &maps->ranges;

    ranges->count = maps->written.count = 0;
    if (operand)
        mem_accesses_add_tensor(ranges, operand->tensor, (struct mem_access){.access = POISONED});
    for (uint32_t i = maps->seen_at; i < seen->count && seen->items[i].captured_op == captured_op;
         i++) {
        const struct mem_access *mem_access = &seen->items[i];
        struct mem_access range = {mem_access->address, mem_access->size_bytes,
                                   .access = operand ? SPARED : POISONED};

        if (mem_access_writes(mem_access) && (!operand || mem_access_reads(mem_access)))
            array_push(ranges, range);
    }
    mem_accesses_settle(ranges);
    array_each (range, ranges)
        if (range->access == POISONED)
            mem_accesses_add_shifted(&maps->written, *range, &maps->to_here);
    poison_probe_add_group(&maps->probe, &maps->written);
}

static void groups_add(struct maps *maps, uint32_t captured_op, const mem_access_array *seen)
{
    while (maps->seen_at < seen->count && seen->items[maps->seen_at].captured_op < captured_op)
        maps->seen_at++;
    poison_probe_reset(&maps->probe, captured_op);
    array_each (operand, &maps->operands)
        group_add(maps, captured_op, operand, seen);
    group_add(maps, captured_op, NULL, seen);
}

static int operands_probe(struct maps *maps, uint32_t captured_op, struct evidence evidence,
                          struct error *err)
{
    bool writes = maps->written.count; /* as the patches saw, from the last group */

    evidence.probed = true;
    if (poison_probe_begin(&maps->probe, err))
        return -1;
    array_each (operand, &maps->operands) {
        if (poison_probe_poison(&maps->probe, array_index(&maps->operands, operand), &maps->written,
                                &evidence.influenced, err))
            return -1;
        evidence.written = maps->written.count;
        evidence.sensitive |= evidence.influenced;
        writes |= evidence.written;
        operand_add(&maps->found, captured_op, operand, evidence);
        array_each (mem_access, &maps->written)
            if (!evidence.influenced)
                mem_accesses_add_shifted(&maps->found, *mem_access, &maps->to_program);
    }
    if (poison_probe_end(&maps->probe, err))
        return -1;
    /* A kernel that seems to write nothing has a descriptor that was not found. */
    return writes ? 0 : unbounded_add(maps, captured_op, evidence.uses, err);
}

int maps_probe(struct maps *maps, uint32_t captured_op, const mem_access_array *seen,
               struct error *err)
{
    struct evidence evidence;

    if (maps->unprobed.items[maps->probed] == captured_op) {
        maps->probed++;
        kernel_take(maps, captured_op, &evidence);
        groups_add(maps, captured_op, seen);
        if (poison_probe_fits(&maps->probe))
            return operands_probe(maps, captured_op, evidence, err);
        maps->cramped = true;
        unprobed_add(maps, &maps->found, captured_op, evidence);
    }
    return loaded_capture_launch(maps->probe.loaded, captured_op, NULL, (struct launch_options){0},
                                 err);
}

void maps_give(struct maps *maps, mem_access_array *mem_accesses)
{
    struct evidence evidence;

    for (uint32_t i = maps->probed; i < maps->unprobed.count; i++) {
        kernel_take(maps, maps->unprobed.items[i], &evidence);
        unprobed_add(maps, mem_accesses, maps->unprobed.items[i], evidence);
    }
    array_append(mem_accesses, &maps->found);
}
