#include "replay/footprint/cuda/poison_probe.h"

#include "base/number.h"

enum {
    OUTPUT_BYTES = 32 << 10, /* a block's share */
    SPARE_BYTES = 256 << 20, /* left to the driver */
};

void poison_probe_reset(struct poison_probe *probe, uint32_t captured_op)
{
    probe->captured_op = captured_op;
    probe->outputs.count = probe->group_ends.count = 0;
    probe->copy_bytes = 0;
}

void poison_probe_add_group(struct poison_probe *probe, const mem_access_array *ranges)
{
    array_each (range, ranges) {
        for (uint64_t at = range->address; at < mem_access_end(range); at += OUTPUT_BYTES) {
            uint32_t size_bytes = (uint32_t)MIN(mem_access_end(range) - at, OUTPUT_BYTES);

            array_push(&probe->outputs, (struct output_range){at, probe->copy_bytes, size_bytes});
            probe->copy_bytes += size_bytes;
        }
    }
    array_push(&probe->group_ends, probe->outputs.count);
}

static size_t list_bytes(const struct poison_probe *probe)
{
    return probe->outputs.count * sizeof(struct output_range);
}

bool poison_probe_fits(struct poison_probe *probe)
{
    size_t wanted_bytes = list_bytes(probe) + 2 * probe->copy_bytes, free_bytes, total_bytes;

    if (wanted_bytes <= probe->room_bytes)
        return true;
    if (probe->room_bytes && (cu.cuCtxSynchronize() || cu.cuMemFree(probe->room)))
        return false;
    probe->room_bytes = 0;
    if (cu.cuMemGetInfo(&free_bytes, &total_bytes) ||
        wanted_bytes + MIN(free_bytes / 2, SPARE_BYTES) > free_bytes ||
        cu.cuMemAlloc(&probe->room, wanted_bytes))
        return false;
    probe->room_bytes = wanted_bytes;
    return true;
}

enum copy {
    COPY_BEFORE,
    COPY_AFTER
};

/* Launches KERNEL on the output ranges of GROUP, or for NONE on all, with COPY as their `before`.
 */
static int outputs_visit(const struct poison_probe *probe, enum marker_kernel kernel,
                         uint32_t group, enum copy copy, struct error *err)
{
    uint32_t first = group == NONE || !group ? 0 : probe->group_ends.items[group - 1];
    uint32_t end = group == NONE ? probe->outputs.count : probe->group_ends.items[group];
    CUdeviceptr copies = probe->room + list_bytes(probe);
    struct probe_arguments job = {
        .marks = probe->marker->job.marks,
        .outputs = probe->room + first * sizeof(struct output_range),
        .before = copies + copy * probe->copy_bytes,
        .after = copies + probe->copy_bytes,
    };

    return first < end ? marker_launch(probe->marker, kernel, end - first, &job, err) : 0;
}

static int kernel_run(const struct poison_probe *probe, struct error *err)
{
    return loaded_capture_launch(probe->loaded, probe->captured_op, NULL,
                                 (struct launch_options){0}, err);
}

int poison_probe_begin(struct poison_probe *probe, struct error *err)
{
    if (CU(err, cuMemcpyHtoD, probe->room, probe->outputs.items, list_bytes(probe)) ||
        outputs_visit(probe, OUTPUT_RANGES_SAVE, NONE, COPY_BEFORE, err) || kernel_run(probe, err))
        return -1;
    return outputs_visit(probe, OUTPUT_RANGES_SAVE, NONE, COPY_AFTER, err);
}

int poison_probe_poison(struct poison_probe *probe, uint32_t group, mem_access_array *written,
                        bool *influenced, struct error *err)
{
    if (outputs_visit(probe, OUTPUT_RANGES_RESTORE, NONE, COPY_BEFORE, err) ||
        outputs_visit(probe, OUTPUT_RANGES_POISON, group, COPY_BEFORE, err) ||
        kernel_run(probe, err) ||
        outputs_visit(probe, OUTPUT_RANGES_JUDGE, group, COPY_BEFORE, err) ||
        outputs_visit(probe, OUTPUT_RANGES_COMPARE, NONE, COPY_BEFORE, err))
        return -1;
    return marker_collect(probe->marker, probe->captured_op, written, influenced, err);
}

int poison_probe_end(struct poison_probe *probe, struct error *err)
{
    return outputs_visit(probe, OUTPUT_RANGES_RESTORE, NONE, COPY_AFTER, err);
}
