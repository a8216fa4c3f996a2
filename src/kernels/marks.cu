/* Turning marks into runs of bytes, and the steps of a probe
 * (replay/footprint/cuda/poison_probe.h). */
#include "kernels/marks.cuh"

/* The key of this thread's slot; 0 if it has none. */
__device__ static uint64_t slot_take(const marks &marks, uint32_t *slot)
{
    *slot = blockIdx.x * blockDim.x + threadIdx.x;
    return *slot < marks.fine_count + marks.coarse_count ? ((uint64_t *)marks.keys)[*slot] : 0;
}

/* Calls VISIT with the first byte and the end of each run of BITMAP. */
template <typename Visit> __device__ static void runs_visit(const uint32_t *bitmap, Visit visit)
{
    uint32_t first = 0, inside = 0;

    for (uint32_t word = 0; word < MARK_PAGE_WORDS; word++) {
        for (uint32_t edges = bitmap[word] ^ (bitmap[word] << 1 | inside); edges;
             edges &= edges - 1) {
            uint32_t edge = word * 32 + __ffs(edges) - 1;

            if (inside)
                visit(first, edge);
            first = edge;
            inside = !inside;
        }
    }
    if (inside)
        visit(first, MARK_PAGE_BYTES);
}

extern "C" __global__ void weir_marks_collect(collect_arguments job)
{
    uint32_t slot, count = 0, low = 0, high = MARK_PAGE_BYTES;
    uint64_t key = slot_take(job.marks, &slot);
    mark_tally *tally = (mark_tally *)job.marks.tally;

    if (!key)
        return;
    if (slot < job.marks.fine_count)
        runs_visit(marks_bitmap(job.marks, slot), [&](uint32_t first, uint32_t end) {
            low = count++ ? low : first;
            high = end;
        });
    else
        tally->coarse = 1;

    bool listed = count > 1 && count <= job.page_run_limit;

    /* The count stops soon after the capacity, so that it cannot wrap around. */
    if (*(volatile uint32_t *)&tally->runs > job.capacity)
        return;

    uint32_t at = atomicAdd(&tally->runs, listed ? count : 1);
    auto run_add = [&](uint32_t first, uint32_t end) {
        uint8_t access = key % MARK_PAGE_BYTES;

        if (at < job.capacity)
            ((mark_run *)job.runs)[at++] = {key - access + first, end - first, access,
                                            listed || count == 1};
    };

    if (listed)
        runs_visit(marks_bitmap(job.marks, slot), run_add);
    else
        run_add(low, high);
}

extern "C" __global__ void weir_marks_clear(collect_arguments job)
{
    uint32_t slot;

    if (!slot_take(job.marks, &slot))
        return;
    ((uint64_t *)job.marks.keys)[slot] = 0;
    for (uint32_t i = 0; slot < job.marks.fine_count && i < MARK_PAGE_WORDS / 2; i++)
        ((uint64_t *)marks_bitmap(job.marks, slot))[i] = 0;
}

/* This block's output range, and its two copies. */
struct output_bytes {
    uint8_t *now, *before, *after;
    uint32_t size_bytes;
};

__device__ static output_bytes output_take(const probe_arguments &job)
{
    output_range output = ((const struct output_range *)job.outputs)[blockIdx.x];

    return {(uint8_t *)output.address, (uint8_t *)job.before + output.offset,
            (uint8_t *)job.after + output.offset, output.size_bytes};
}

/* It differs from the true result, and makes a NaN of a floating-point number of any width. */
__device__ static uint8_t poison_for(uint8_t after)
{
    return after == 0xff ? 0xfe : 0xff;
}

/* Copies the output ranges to `before`. */
extern "C" __global__ void weir_outputs_save(probe_arguments job)
{
    output_bytes output = output_take(job);

    for (uint32_t i = threadIdx.x; i < output.size_bytes; i += blockDim.x)
        output.before[i] = output.now[i];
}

/* Copies them back from `before`. */
extern "C" __global__ void weir_outputs_restore(probe_arguments job)
{
    output_bytes output = output_take(job);

    for (uint32_t i = threadIdx.x; i < output.size_bytes; i += blockDim.x)
        output.now[i] = output.before[i];
}

extern "C" __global__ void weir_outputs_poison(probe_arguments job)
{
    output_bytes output = output_take(job);

    for (uint32_t i = threadIdx.x; i < output.size_bytes; i += blockDim.x)
        output.now[i] = poison_for(output.after[i]);
}

/* Marks the poisoned bytes that the kernel wrote, and takes the poison out of the others. A thread
 * has a word of the bitmap to itself. */
extern "C" __global__ void weir_outputs_judge(probe_arguments job)
{
    output_bytes output = output_take(job);

    for (uint32_t start = threadIdx.x * 32; start < output.size_bytes; start += blockDim.x * 32) {
        uint32_t end = start + 32 < output.size_bytes ? start + 32 : output.size_bytes;
        uint32_t first = start;

        for (uint32_t i = start; i < end; i++) {
            uint8_t after = output.after[i];

            if (output.now[i] != poison_for(after) || output.before[i] != after)
                continue;
            output.now[i] = after;
            marks_set(job.marks, (uint64_t)output.now + first, i - first, MARK_WRITE);
            first = i + 1;
        }
        marks_set(job.marks, (uint64_t)output.now + first, end - first, MARK_WRITE);
    }
}

extern "C" __global__ void weir_outputs_compare(probe_arguments job)
{
    output_bytes output = output_take(job);
    bool differs = false;

    for (uint32_t i = threadIdx.x; i < output.size_bytes; i += blockDim.x)
        differs |= output.now[i] != output.after[i];
    if (differs)
        ((mark_tally *)job.marks.tally)->influenced = 1;
}
