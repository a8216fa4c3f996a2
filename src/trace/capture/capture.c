#include "trace/capture/capture.h"

#include "base/number.h"

const char *const region_kind_names[] = {"device", "pinned", "global", "foreign"};
const char *const captured_op_kind_names[] = {"kernel", "copy", "set", "opaque", "collective"};
const char *const access_names[] = {"read", "write", "atomic"};

void capture_free(struct capture *capture)
{
    if (!capture)
        return;
    free(capture->path);
    names_free(&capture->names);
    array_free(&capture->chunks);
    array_free(&capture->pieces);
    array_free(&capture->blobs);
    array_free(&capture->modules);
    array_free(&capture->functions);
    array_free(&capture->regions);
    array_free(&capture->captured_ops);
    array_free(&capture->bytes);
    array_free(&capture->frames);
    array_free(&capture->checkpoints);
    array_free(&capture->collective_buffers);
    array_free(&capture->host_accesses);
    array_free(&capture->mem_accesses);
    free(capture);
}

int capture_need(const struct trace *trace, struct error *err)
{
    if (trace->capture)
        return 0;
    if (trace->capture_damage)
        return error_set_kind(err, STATUS_INPUT, ERROR_CAPTURE, "%s", trace->capture_damage);
    return error_set(err, STATUS_INPUT,
                     "the trace has no capture: make one with `weir record --capture -o TRACE -- "
                     "PROGRAM`");
}

uint32_t capture_region_at(const struct capture *capture, uint64_t address)
{
    const struct region *regions = capture->regions.items;
    /* The first region to reach beyond ADDRESS is the first whose `reach` does. */
    uint32_t first = LEADING(capture->regions.count, regions[at].reach <= address);

    return first < capture->regions.count && regions[first].address <= address ? first : NONE;
}

void capture_index_regions(struct capture *capture)
{
    uint64_t reach = 0;

    array_each (region, &capture->regions) {
        uint64_t end = region->address + (uint64_t)region->size_bytes;

        region->reach = reach = MAX(reach, end);
    }
}

uint32_t capture_first_mem_access(const struct capture *capture, uint32_t captured_op)
{
    return LEADING(capture->mem_accesses.count,
                   capture->mem_accesses.items[at].captured_op < captured_op);
}

uint32_t capture_first_frame(const struct capture *capture, uint32_t captured_op)
{
    return LEADING(capture->frames.count, capture->frames.items[at].captured_op < captured_op);
}

uint32_t capture_first_checkpoint(const struct capture *capture, uint32_t captured_op)
{
    return LEADING(capture->checkpoints.count,
                   capture->checkpoints.items[at].captured_op < captured_op);
}

uint32_t capture_first_collective_buffer(const struct capture *capture, uint32_t captured_op)
{
    return LEADING(capture->collective_buffers.count,
                   capture->collective_buffers.items[at].captured_op < captured_op);
}

int64_t captured_op_extent_bytes(const struct captured_op *captured_op, const struct place *place)
{
    return (captured_op->slices - 1) * place->slice_bytes +
           (captured_op->rows - 1) * place->row_bytes + captured_op->width_bytes;
}

int capture_op_compare(const struct trace *trace, uint32_t left, uint32_t right)
{
    const struct op *a = &trace->ops.items[left], *b = &trace->ops.items[right];

    if (a->call != b->call)
        return COMPARE(a->call, b->call);
    return a->node != b->node ? COMPARE(a->node, b->node) : COMPARE(left, right);
}

int mem_access_compare(const void *left, const void *right)
{
    const struct mem_access *a = left, *b = right;

    return a->captured_op != b->captured_op ? COMPARE(a->captured_op, b->captured_op)
                                            : COMPARE(a->address, b->address);
}
