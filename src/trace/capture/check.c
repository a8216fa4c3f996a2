/* What every reader of a capture may take for granted. Each row_* function returns whether its row
 * is sound, given that the tables before it are. */
#include "trace/capture/capture.h"

/* More than any GPU has, and little enough for sums of all regions. */
#define SIZE_LIMIT_BYTES (INT64_C(1) << 42)

static bool is_range(uint64_t address, int64_t size_bytes)
{
    return size_bytes > 0 && size_bytes <= SIZE_LIMIT_BYTES && address &&
           address <= ADDRESS_LIMIT - (uint64_t)size_bytes;
}

static bool is_name(const struct capture *capture, uint32_t name)
{
    return name < names_count(&capture->names);
}

static bool is_blob_of(const struct capture *capture, uint32_t blob, int64_t size_bytes)
{
    return blob < capture->blobs.count && capture->blobs.items[blob].size_bytes == size_bytes;
}

static bool row_chunk(const struct trace *trace, const struct chunk *chunk)
{
    (void)trace;
    return chunk->size_bytes && chunk->size_bytes <= CHUNK_BYTES;
}

/* Blobs follow each other through the pieces, which so are visited once. */
static bool row_blob(const struct trace *trace, const struct blob *blob)
{
    const struct capture *capture = trace->capture;
    uint32_t first =
        blob == capture->blobs.items ? 0 : blob[-1].first_piece + blob_piece_count(blob - 1);

    if (!is_range(1, blob->size_bytes) || blob->first_piece != first ||
        blob_piece_count(blob) > capture->pieces.count - first)
        return false;
    for (int64_t left = blob->size_bytes; left > 0; left -= CHUNK_BYTES) {
        uint32_t chunk = capture->pieces.items[first++].chunk;

        if (chunk != NONE &&
            (chunk >= capture->chunks.count ||
             capture->chunks.items[chunk].size_bytes != (left < CHUNK_BYTES ? left : CHUNK_BYTES)))
            return false;
    }
    return true;
}

static bool row_module(const struct trace *trace, const struct module *module)
{
    return module->code < trace->capture->blobs.count;
}

static bool row_function(const struct trace *trace, const struct function *function)
{
    return function->module < trace->capture->modules.count &&
           is_name(trace->capture, function->name);
}

static bool row_region(const struct trace *trace, const struct region *region)
{
    const struct capture *capture = trace->capture;

    return is_range(region->address, region->size_bytes) && region->kind < REGION_KINDS &&
           (region == capture->regions.items || region[-1].address <= region->address) &&
           (region->before == NONE || is_blob_of(capture, region->before, region->size_bytes)) &&
           (region->after == NONE || is_blob_of(capture, region->after, region->size_bytes)) &&
           region->freed_ns >= 0 &&
           (!region->freed_ns || region->at_free == NONE ||
            is_blob_of(capture, region->at_free, region->size_bytes)) &&
           is_name(capture, region->name) &&
           (region->kind == REGION_GLOBAL ? region->module < capture->modules.count
                                          : region->module == NONE);
}

/* Memory that moves in a replay is as large as its region, and no copy may leave it. */
static bool place_is_sound(const struct capture *capture, const struct captured_op *captured_op,
                           const struct place *place)
{
    double extent = (double)(captured_op->slices - 1) * (double)place->slice_bytes +
                    (double)(captured_op->rows - 1) * (double)place->row_bytes;

    if (place->row_bytes < 0 || place->slice_bytes < 0 || extent > (double)SIZE_LIMIT_BYTES)
        return false;
    if (!place->address)
        return true;

    uint32_t index = capture_region_at(capture, place->address);

    if (index == NONE)
        return false;

    const struct region *region = &capture->regions.items[index];

    return region->kind == REGION_DEVICE ||
           (region->kind != REGION_FOREIGN &&
            captured_op_extent_bytes(captured_op, place) <=
                region->size_bytes - (int64_t)(place->address - region->address));
}

bool capture_transfer_is_sound(const struct capture *capture, const struct captured_op *captured_op)
{
    if (captured_op->width_bytes <= 0 || captured_op->rows <= 0 || captured_op->slices <= 0 ||
        (double)captured_op->width_bytes * (double)captured_op->rows * (double)captured_op->slices >
            (double)SIZE_LIMIT_BYTES ||
        !place_is_sound(capture, captured_op, &captured_op->to) ||
        !place_is_sound(capture, captured_op, &captured_op->from))
        return false;
    if (captured_op->kind == CAPTURED_OP_SET)
        return captured_op->to.address && captured_op->slices == 1 && captured_op->data == NONE &&
               (captured_op->value_bytes == 1 || captured_op->value_bytes == 2 ||
                captured_op->value_bytes == 4);
    return captured_op->data == NONE
               ? captured_op->from.address != 0
               : is_blob_of(capture, captured_op->data,
                            captured_op->width_bytes * captured_op->rows * captured_op->slices);
}

static bool row_captured_op(const struct trace *trace, const struct captured_op *captured_op)
{
    const struct capture *capture = trace->capture;
    const struct op *ops = trace->ops.items;

    if (captured_op->op >= trace->ops.count || ops[captured_op->op].call == NONE ||
        captured_op->kind >= CAPTURED_OP_KINDS || !is_name(capture, captured_op->reason) ||
        captured_op->argument_bytes > ARGUMENT_LIMIT_BYTES ||
        captured_op->attribute_count > ATTRIBUTE_LIMIT ||
        (uint64_t)captured_op->arguments + captured_op->argument_bytes +
                (uint64_t)captured_op->attribute_count * ATTRIBUTE_BYTES >
            capture->bytes.count ||
        captured_op->rewritten_ns < 0 || captured_op->rewritten_ns > TRACE_TIME_LIMIT_NS ||
        captured_op->watched_ns < 0 || captured_op->watched_ns > TRACE_TIME_LIMIT_NS)
        return false;
    if (captured_op != capture->captured_ops.items &&
        capture_op_compare(trace, captured_op[-1].op, captured_op->op) >= 0)
        return false;
    if (captured_op->kind == CAPTURED_OP_OPAQUE)
        return true;
    if (captured_op->kind == CAPTURED_OP_COLLECTIVE)
        return ops[captured_op->op].kind == OP_KERNEL;
    return captured_op->kind == CAPTURED_OP_KERNEL
               ? captured_op->function < capture->functions.count &&
                     ops[captured_op->op].kind == OP_KERNEL
               : capture_transfer_is_sound(capture, captured_op);
}

static bool row_frame(const struct trace *trace, const struct frame *frame)
{
    const struct capture *capture = trace->capture;

    return frame->captured_op < capture->captured_ops.count && is_name(capture, frame->function) &&
           is_name(capture, frame->file) &&
           (frame == capture->frames.items || frame[-1].captured_op <= frame->captured_op);
}

static bool row_checkpoint(const struct trace *trace, const struct checkpoint *checkpoint)
{
    const struct capture *capture = trace->capture;
    uint32_t region = capture_region_at(capture, checkpoint->address);

    if (checkpoint->captured_op >= capture->captured_ops.count ||
        checkpoint->blob >= capture->blobs.count || region == NONE ||
        capture->regions.items[region].kind != REGION_DEVICE)
        return false;
    return checkpoint == capture->checkpoints.items ||
           checkpoint[-1].captured_op < checkpoint->captured_op ||
           (checkpoint[-1].captured_op == checkpoint->captured_op &&
            checkpoint[-1].address < checkpoint->address);
}

static bool row_collective_buffer(const struct trace *trace, const struct collective_buffer *buffer)
{
    const struct capture *capture = trace->capture;
    uint32_t region = capture_region_at(capture, buffer->address);

    return is_range(buffer->address, buffer->size_bytes) && region != NONE &&
           capture->regions.items[region].kind == REGION_DEVICE &&
           buffer->captured_op < capture->captured_ops.count &&
           capture->captured_ops.items[buffer->captured_op].kind == CAPTURED_OP_COLLECTIVE &&
           (buffer->data == NONE || is_blob_of(capture, buffer->data, buffer->size_bytes)) &&
           (buffer == capture->collective_buffers.items ||
            buffer[-1].captured_op <= buffer->captured_op);
}

static bool row_mem_access(const struct trace *trace, const struct mem_access *mem_access)
{
    const struct capture *capture = trace->capture;

    if (!is_range(mem_access->address, mem_access->size_bytes) ||
        mem_access->captured_op >= capture->captured_ops.count || !mem_access->access ||
        mem_access->access > ACCESS_ALL || mem_access->exact > 1)
        return false;
    return mem_access == capture->mem_accesses.items ||
           mem_access[-1].captured_op < mem_access->captured_op ||
           (mem_access[-1].captured_op == mem_access->captured_op &&
            mem_access[-1].address + (uint64_t)mem_access[-1].size_bytes <= mem_access->address);
}

static bool row_host_access(const struct trace *trace, const struct host_access *access)
{
    const struct capture *capture = trace->capture;

    return is_range(access->address, access->size_bytes) && access->time_ns >= 0 &&
           access->time_ns <= TRACE_TIME_LIMIT_NS &&
           access->captured_op < capture->captured_ops.count &&
           (access->stack == NONE || access->stack < trace->frames.count) &&
           (access->access == ACCESS_READ || access->access == ACCESS_WRITE) &&
           (access == capture->host_accesses.items ||
            access[-1].captured_op <= access->captured_op);
}

#define CHECK_ROWS(row, rows)                                                                      \
    array_each (each, &trace->capture->rows)                                                       \
        if (!row_##row(trace, each))                                                               \
            return error_set(err, STATUS_INPUT, #row " %u is not sound",                           \
                             array_index(&trace->capture->rows, each));

int capture_check(const struct trace *trace, struct error *err)
{
    CHECK_ROWS(chunk, chunks)
    CHECK_ROWS(blob, blobs)
    CHECK_ROWS(module, modules)
    CHECK_ROWS(function, functions)
    CHECK_ROWS(region, regions)
    CHECK_ROWS(captured_op, captured_ops)
    CHECK_ROWS(frame, frames)
    CHECK_ROWS(checkpoint, checkpoints)
    CHECK_ROWS(collective_buffer, collective_buffers)
    CHECK_ROWS(mem_access, mem_accesses)
    CHECK_ROWS(host_access, host_accesses)
    return trace->capture->captured_ops.count ? 0 : error_set(err, STATUS_INPUT, "it has no ops");
}
