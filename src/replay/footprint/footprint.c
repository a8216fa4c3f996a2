#include "replay/footprint/footprint.h"

#include <inttypes.h>

#include "base/child.h"
#include "base/number.h"
#include "base/text.h"
#include "gpu/phase.h"
#include "model/graph/data_flow.h"
#include "replay/footprint/kernels.h"
#include "replay/footprint/pass.h"
#include "replay/footprint/tensor.h"
#include "trace/order.h"

/* An opaque captured op's fields have not been checked, and may be missing. */
static void place_add(mem_access_array *mem_accesses, const struct capture *capture, uint32_t index,
                      const struct place *place, uint8_t access)
{
    const struct captured_op *captured_op = &capture->captured_ops.items[index];
    struct tensor tensor = {
        place->address,
        captured_op->width_bytes,
        {{captured_op->rows, place->row_bytes}, {captured_op->slices, place->slice_bytes}}};
    uint32_t region = capture_region_at(capture, place->address);

    if (region == NONE)
        return;

    const struct region *home = &capture->regions.items[region];
    int64_t left_bytes = home->size_bytes - (int64_t)(place->address - home->address);

    if (captured_op->kind != CAPTURED_OP_OPAQUE ||
        (captured_op->width_bytes > 0 && captured_op->rows > 0 && captured_op->slices > 0 &&
         place->row_bytes >= 0 && place->slice_bytes >= 0 &&
         tensor_extent_bytes(&tensor) <= (double)left_bytes)) {
        mem_accesses_add_tensor(
            mem_accesses, tensor,
            (struct mem_access){.captured_op = index, .access = access, .exact = true});
        return;
    }
    array_push(mem_accesses, (struct mem_access){place->address, left_bytes, index, access, false});
}

static void captured_op_add(mem_access_array *mem_accesses, const struct capture *capture,
                            uint32_t index)
{
    const struct captured_op *captured_op = &capture->captured_ops.items[index];

    collective_buffer_each (buffer, capture, index)
        array_push(mem_accesses,
                   (struct mem_access){buffer->address, buffer->size_bytes, index,
                                       buffer->data == NONE ? ACCESS_READ : ACCESS_WRITE, true});
    if (captured_op->kind == CAPTURED_OP_KERNEL || captured_op->kind == CAPTURED_OP_COLLECTIVE)
        return;
    if (captured_op->kind == CAPTURED_OP_OPAQUE)
        mem_accesses_add_arguments(mem_accesses, capture, index, ACCESS_READ | ACCESS_WRITE);
    place_add(mem_accesses, capture, index, &captured_op->from, ACCESS_READ);
    place_add(mem_accesses, capture, index, &captured_op->to, ACCESS_WRITE);
}

static bool is_written(const mem_access_array *mem_accesses, const struct region *region)
{
    array_each (mem_access, mem_accesses)
        if (mem_access_writes(mem_access) && mem_access_end(mem_access) > region->address &&
            mem_access->address < region->address + (uint64_t)region->size_bytes)
            return true;
    return false;
}

/* Any kernel of its module may read a constant. */
static void readers_add(mem_access_array *mem_accesses, const struct capture *capture,
                        const struct region *constant)
{
    array_each (captured_op, &capture->captured_ops) {
        struct mem_access read = {constant->address, constant->size_bytes,
                                  array_index(&capture->captured_ops, captured_op), ACCESS_READ,
                                  false};

        if (captured_op->kind == CAPTURED_OP_KERNEL &&
            capture->functions.items[captured_op->function].module == constant->module)
            array_push(mem_accesses, read);
    }
}

/* Appends the accesses of all captured ops but kernels, and the kernels' reads of the constant
 * memory that those write. */
static void mem_accesses_deduce(mem_access_array *mem_accesses, const struct capture *capture,
                                const struct code *code)
{
    for (uint32_t i = 0; i < capture->captured_ops.count; i++)
        captured_op_add(mem_accesses, capture, i);
    array_each (region, &capture->regions)
        if (code->constant[array_index(&capture->regions, region)] &&
            is_written(mem_accesses, region))
            readers_add(mem_accesses, capture, region);
}

static void edges_add(struct trace *trace)
{
    const struct captured_op *captured_ops = trace->capture->captured_ops.items;
    dependence_array dependences = {0};

    dependences_find(&dependences, trace->capture);

    array_each (dependence, &dependences) {
        struct edge edge = {captured_ops[dependence->src].op, captured_ops[dependence->dst].op,
                            EDGE_DATA};

        array_push(&trace->edges, edge);
    }
    array_free(&dependences);
    edges_sort(trace);
}

int footprints_find(struct trace *trace, struct warnings *warnings, struct error *err)
{
    struct capture *capture = trace->capture;
    mem_access_array mem_accesses = {0};
    struct code code = {0};

    phase_enter("reading the capture's code");

    int rc = code_read(&code, trace, err);

    if (!rc && capture->functions.count)
        rc = kernels_observe(&mem_accesses, trace, &code, warnings, err);
    phase_enter("sorting the footprints");
    if (!rc) {
        mem_accesses_deduce(&mem_accesses, capture, &code);
        mem_accesses_settle(&mem_accesses);
    }
    code_free(&code);
    if (rc) {
        array_free(&mem_accesses);
    } else {
        capture->mem_accesses = mem_accesses;
        capture->has_footprints = true;
        rc = capture_check(trace, err);
        if (!rc)
            edges_add(trace);
    }
    phase_leave();
    return rc;
}

static void opaque_warn(const struct capture *capture, struct warnings *warnings)
{
    array_each (captured_op, &capture->captured_ops)
        if (captured_op->kind == CAPTURED_OP_OPAQUE)
            warnings_add(warnings,
                         "%s were not run for their footprints: each counts as using all the "
                         "allocations that it names, and later kernels ran without its results",
                         capture_name(capture, captured_op->reason));
}

/* Counts REGION's pieces that the program changed, and in which nothing is WRITTEN. */
static void unexplained_count(const struct capture *capture, const struct region *region,
                              const shift_array *written, uint32_t *count, uint64_t *first)
{
    const struct blob *before = &capture->blobs.items[region->before];
    const struct piece *old = &capture->pieces.items[before->first_piece];
    const struct piece *new =
        &capture->pieces.items[capture->blobs.items[region_final_blob(region)].first_piece];
    mem_access_array parts = {0};

    for (int64_t at = 0; at < region->size_bytes; at += CHUNK_BYTES, old++, new ++) {
        struct mem_access piece = {.address = region->address + (uint64_t)at,
                                   .size_bytes = MIN(region->size_bytes - at, CHUNK_BYTES)};

        if (old->chunk == new->chunk)
            continue;
        parts.count = 0;
        mem_accesses_add_shifted(&parts, piece, written);
        if (!parts.count && !(*count)++)
            *first = piece.address;
    }
    array_free(&parts);
}

void footprints_warn(const struct trace *trace, struct warnings *warnings)
{
    const struct capture *capture = trace->capture;
    shift_array written = {0};
    uint64_t first = 0;
    uint32_t count = 0;

    opaque_warn(capture, warnings);
    array_each (mem_access, &capture->mem_accesses)
        if (mem_access_writes(mem_access))
            array_push(&written,
                       (struct shift){mem_access->address, mem_access_end(mem_access), 0});
    shifts_settle(&written);
    /* The host may write pinned memory. */
    array_each (region, &capture->regions)
        if ((region->kind == REGION_DEVICE || region->kind == REGION_GLOBAL) &&
            region->before != NONE && region_final_blob(region) != NONE)
            unexplained_count(capture, region, &written, &count, &first);
    array_free(&written);
    if (count)
        warnings_add(
            warnings,
            "some writes were not seen, so races on them are missed: no captured op accounts "
            "for changes in %u block%s of 1 MiB, the first at 0x%" PRIx64,
            count, plural(count), first);
}

static int check_serve(void *unused, uint8_t request, struct error *err)
{
    (void)unused, (void)request;
    return pass_check(err);
}

int footprints_check(struct error *err)
{
    return child_run(check_serve, NULL, "the Sanitizer API", err);
}
