#include "support/sketch_capture.h"

#include <string.h>

#include "base/random.h"
#include "model/graph/steps/steps.h"
#include "support/must.h"
#include "trace/order.h"

static void code_add(struct capture *capture)
{
    struct function function = {.name = names_add(&capture->names, "kernel")};
    struct region region = {
        .size_bytes = SKETCH_REGION_BYTES, .before = NONE, .after = 1, .module = NONE};

    array_push(&capture->pieces, (struct piece){NONE});
    array_push(&capture->blobs, (struct blob){.size_bytes = 1});
    array_push(&capture->modules, (struct module){0});
    array_push(&capture->functions, function);
    array_push(&capture->blobs, (struct blob){SKETCH_REGION_BYTES, capture->pieces.count});
    for (int64_t i = 0; i < SKETCH_REGION_BYTES / CHUNK_BYTES; i++)
        array_push(&capture->pieces, (struct piece){NONE});
    region.address = SKETCH_PINNED;
    region.kind = REGION_PINNED;
    array_push(&capture->regions, region);
    region.address = SKETCH_DEVICE;
    region.kind = REGION_DEVICE;
    array_push(&capture->regions, region);
    capture_index_regions(capture);
}

void sketch_capture(struct trace *trace, uint32_t first_step, uint32_t count)
{
    struct error err = {0};
    struct launches launches = {0};

    must(trace->steps.count || !steps_find(trace, NULL, NULL, &err));
    must(first_step + count <= trace->steps.count);
    launches_index(&launches, trace);
    must((trace->capture = zeroed_new(1, sizeof *trace->capture)));
    trace->capture->has_footprints = true;
    code_add(trace->capture);
    for (uint32_t i = 0; i < launches.first[trace->calls.count]; i++) {
        struct captured_op captured_op = CAPTURED_OP_BLANK;
        uint32_t step = trace->ops.items[launches.ops[i]].step;
        int64_t launch_ns = trace->calls.items[trace->ops.items[launches.ops[i]].call].start_ns;

        captured_op.op = launches.ops[i];
        captured_op.function = 0;
        if (step != NONE && step >= first_step && step - first_step < count) {
            array_push(&trace->capture->captured_ops, captured_op);
            trace->steps.items[step].flags |= STEP_CAPTURED;
        } else if (step == NONE && launch_ns > trace->steps.items[first_step].start_ns &&
                   launch_ns < trace->steps.items[first_step + count - 1].start_ns) {
            array_push(&trace->capture->captured_ops, captured_op);
        }
    }
    launches_free(&launches);
}

uint32_t sketch_captured_op(const struct trace *trace, const char *name, uint32_t nth)
{
    array_each (captured_op, &trace->capture->captured_ops)
        if (!strcmp(trace_name(trace, trace->ops.items[captured_op->op].name), name) && !nth--)
            return array_index(&trace->capture->captured_ops, captured_op);
    return NONE;
}

void sketch_mem_access(struct trace *trace, uint32_t captured_op, unsigned access, uint64_t address,
                       int64_t size_bytes)
{
    struct capture *capture = trace->capture;
    struct mem_access mem_access = {address, size_bytes, captured_op, access & ACCESS_ALL,
                                    !(access & SKETCH_CONSERVATIVE)};
    uint32_t at = capture->mem_accesses.count;

    must(captured_op < capture->captured_ops.count);
    array_push(&capture->mem_accesses, mem_access);
    for (; at; at--) {
        const struct mem_access *before = &capture->mem_accesses.items[at - 1];

        if (before->captured_op < captured_op ||
            (before->captured_op == captured_op && before->address < address))
            break;
        capture->mem_accesses.items[at] = *before;
    }
    capture->mem_accesses.items[at] = mem_access;
}

void sketch_mem_accesses(struct trace *trace, const char *name, unsigned access, uint64_t address,
                         int64_t size_bytes)
{
    must(sketch_captured_op(trace, name, 0) != NONE);
    for (uint32_t nth = 0, captured_op;
         (captured_op = sketch_captured_op(trace, name, nth)) != NONE; nth++)
        sketch_mem_access(trace, captured_op, access, address, size_bytes);
}

void sketch_pointer(struct trace *trace, uint32_t index, uint64_t pointer)
{
    struct capture *capture = trace->capture;
    struct captured_op *captured_op = &capture->captured_ops.items[index];

    array_reserve(&capture->bytes, captured_op->argument_bytes + sizeof pointer);
    memcpy(capture->bytes.items + capture->bytes.count, captured_op_arguments(capture, captured_op),
           captured_op->argument_bytes);
    captured_op->arguments = capture->bytes.count;
    memcpy(capture->bytes.items + captured_op->arguments + captured_op->argument_bytes, &pointer,
           sizeof pointer);
    captured_op->argument_bytes += sizeof pointer;
    capture->bytes.count += captured_op->argument_bytes;
}

void sketch_random_mem_accesses(struct trace *trace, uint64_t seed, uint32_t span_bytes)
{
    struct random random = {seed};
    uint32_t eighth = span_bytes / 8;

    for (uint32_t captured_op = 0; captured_op < trace->capture->captured_ops.count;
         captured_op++) {
        uint64_t address = SKETCH_DEVICE;

        for (uint32_t left = random_below(&random, 5); left; left--) {
            unsigned access = 1 + random_below(&random, ACCESS_ALL);
            uint32_t size_bytes = 1 + random_below(&random, eighth);

            address += random_below(&random, eighth);
            access |= random_below(&random, 4) ? 0 : SKETCH_CONSERVATIVE;
            sketch_mem_access(trace, captured_op, access, address, size_bytes);
            address += size_bytes;
        }
    }
}
