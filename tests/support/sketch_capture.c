#include "support/sketch_capture.h"

#include <string.h>

#include "base/random.h"
#include "model/steps.h"
#include "support/must.h"
#include "trace/order.h"

static void code_add(struct capture *capture)
{
    struct function function = {.name = names_add(&capture->names, "kernel")};
    struct region region = {
        .size_bytes = SKETCH_REGION_BYTES, .before = NONE, .after = 1, .module = NONE};

    must(!array_push(&capture->pieces, (struct piece){NONE}) &&
         !array_push(&capture->blobs, (struct blob){.size_bytes = 1}) &&
         !array_push(&capture->modules, (struct module){0}) &&
         !array_push(&capture->functions, function));
    must(!array_push(&capture->blobs, (struct blob){SKETCH_REGION_BYTES, capture->pieces.count}));
    for (int64_t i = 0; i < SKETCH_REGION_BYTES / CHUNK_BYTES; i++)
        must(!array_push(&capture->pieces, (struct piece){NONE}));
    region.address = SKETCH_PINNED;
    region.kind = REGION_PINNED;
    must(!array_push(&capture->regions, region));
    region.address = SKETCH_DEVICE;
    region.kind = REGION_DEVICE;
    must(!array_push(&capture->regions, region));
    capture_index_regions(capture);
}

void sketch_capture(struct trace *trace, uint32_t first_step, uint32_t count)
{
    struct error err = {0};
    struct launches launches = {0};

    must(trace->steps.count || !steps_find(trace, NULL, NULL, &err));
    must(first_step + count <= trace->steps.count && !launches_index(&launches, trace));
    must((trace->capture = zeroed_new(1, sizeof *trace->capture)));
    trace->capture->has_footprints = true;
    code_add(trace->capture);
    for (uint32_t i = 0; i < launches.first[trace->calls.count]; i++) {
        struct deed deed = DEED_BLANK;
        uint32_t step = trace->ops.items[launches.ops[i]].step;
        int64_t launch_ns = trace->calls.items[trace->ops.items[launches.ops[i]].call].start_ns;

        deed.op = launches.ops[i];
        deed.function = 0;
        if (step != NONE && step >= first_step && step - first_step < count) {
            must(!array_push(&trace->capture->deeds, deed));
            trace->steps.items[step].flags |= STEP_CAPTURED;
        } else if (step == NONE && launch_ns > trace->steps.items[first_step].start_ns &&
                   launch_ns < trace->steps.items[first_step + count - 1].start_ns) {
            must(!array_push(&trace->capture->deeds, deed));
        }
    }
    launches_free(&launches);
}

uint32_t sketch_deed(const struct trace *trace, const char *name, uint32_t nth)
{
    array_each (deed, &trace->capture->deeds)
        if (!strcmp(trace_name(trace, trace->ops.items[deed->op].name), name) && !nth--)
            return array_index(&trace->capture->deeds, deed);
    return NONE;
}

void sketch_touch(struct trace *trace, uint32_t deed, unsigned access, uint64_t address,
                  int64_t size_bytes)
{
    struct capture *capture = trace->capture;
    struct touch touch = {address, size_bytes, deed, access & ACCESS_ALL,
                          !(access & SKETCH_CONSERVATIVE)};
    uint32_t at = capture->touches.count;

    must(deed < capture->deeds.count && !array_push(&capture->touches, touch));
    for (; at; at--) {
        const struct touch *before = &capture->touches.items[at - 1];

        if (before->deed < deed || (before->deed == deed && before->address < address))
            break;
        capture->touches.items[at] = *before;
    }
    capture->touches.items[at] = touch;
}

void sketch_touches(struct trace *trace, const char *name, unsigned access, uint64_t address,
                    int64_t size_bytes)
{
    must(sketch_deed(trace, name, 0) != NONE);
    for (uint32_t nth = 0, deed; (deed = sketch_deed(trace, name, nth)) != NONE; nth++)
        sketch_touch(trace, deed, access, address, size_bytes);
}

void sketch_pointer(struct trace *trace, uint32_t index, uint64_t pointer)
{
    struct capture *capture = trace->capture;
    struct deed *deed = &capture->deeds.items[index];

    must(!array_reserve(&capture->bytes, deed->argument_bytes + sizeof pointer));
    memcpy(capture->bytes.items + capture->bytes.count, deed_arguments(capture, deed),
           deed->argument_bytes);
    deed->arguments = capture->bytes.count;
    memcpy(capture->bytes.items + deed->arguments + deed->argument_bytes, &pointer, sizeof pointer);
    deed->argument_bytes += sizeof pointer;
    capture->bytes.count += deed->argument_bytes;
}

void sketch_random_touches(struct trace *trace, uint64_t seed, uint32_t span_bytes)
{
    struct random random = {seed};
    uint32_t eighth = span_bytes / 8;

    for (uint32_t deed = 0; deed < trace->capture->deeds.count; deed++) {
        uint64_t address = SKETCH_DEVICE;

        for (uint32_t left = random_below(&random, 5); left; left--) {
            unsigned access = 1 + random_below(&random, ACCESS_ALL);
            uint32_t size_bytes = 1 + random_below(&random, eighth);

            address += random_below(&random, eighth);
            access |= random_below(&random, 4) ? 0 : SKETCH_CONSERVATIVE;
            sketch_touch(trace, deed, access, address, size_bytes);
            address += size_bytes;
        }
    }
}
