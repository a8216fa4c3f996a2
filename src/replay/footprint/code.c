#include "replay/footprint/code.h"

#include <string.h>

#include "base/cubin.h"
#include "trace/capture/chunk_reader.h"

enum {
    FIRST_MAJOR_WITH_MAPS = 9,
    INSTRUCTION_BYTES = 16,
};

/* An instruction's low nine bits name its operation, alike on Hopper and Blackwell. */
static uint8_t instruction_uses(const uint8_t *instruction)
{
    switch ((instruction[1] & 1) << 8 | instruction[0]) {
    case 0x1b4: /* UTMALDG */
        return USES_MAP_LOADS;
    case 0x1b5: /* UTMASTG */
        return USES_MAP_STORES;
    case 0x1b6: /* UTMAREDG */
        return USES_MAP_REDUCTIONS;
    case 0x1ba: /* UBLKCP */
    case 0x1bb: /* UBLKRED */
        return USES_BULK_COPIES;
    default:
        return 0;
    }
}

static uint8_t symbol_uses(const struct symbol *symbol)
{
    uint8_t uses = 0;

    for (size_t at = 0; at + INSTRUCTION_BYTES <= symbol->code_bytes; at += INSTRUCTION_BYTES)
        uses |= instruction_uses(symbol->code + at);
    return uses;
}

struct scan {
    struct code *code;
    const struct capture *capture;
    uint32_t module;
};

static bool symbol_take(void *context, const struct symbol *symbol)
{
    const struct scan *scan = context;
    const struct capture *capture = scan->capture;

    if (symbol->constant)
        array_each (region, &capture->regions)
            if (region->module == scan->module &&
                !strcmp(capture_name(capture, region->name), symbol->name))
                scan->code->constant[array_index(&capture->regions, region)] = true;
    array_each (function, &capture->functions) {
        uint8_t *uses = &scan->code->uses[array_index(&capture->functions, function)];

        if (function->module != scan->module || !symbol->code_bytes)
            continue;
        if (symbol->kind == SYMBOL_ROUTINE) /* which any kernel may call */
            *uses |= symbol_uses(symbol);
        else if (!strcmp(capture_name(capture, function->name), symbol->name))
            *uses = (*uses & ~USES_UNKNOWN) | symbol_uses(symbol);
    }
    return true;
}

int code_read(struct code *code, const struct trace *trace, struct error *err)
{
    const struct capture *capture = trace->capture;
    uint32_t stream = trace->ops.items[capture->captured_ops.items[0].op].stream;

    code->uses = zeroed_new(capture->functions.count, sizeof *code->uses);
    code->constant = zeroed_new(capture->regions.count, sizeof *code->constant);
    memset(code->uses, USES_UNKNOWN, capture->functions.count);

    struct chunk_reader_pool *readers = chunk_reader_pool_open(capture, err);
    char **images = readers ? module_images_read(readers, err) : NULL;
    int rc = images ? 0 : -1;

    for (uint32_t i = 0; !rc && i < capture->modules.count; i++)
        cubin_visit(images[i],
                    (size_t)capture->blobs.items[capture->modules.items[i].code].size_bytes,
                    symbol_take, &(struct scan){code, capture, i});
    module_images_free(images);
    chunk_reader_pool_close(readers);

    /* Older GPUs have none of these instructions, and give their numbers to others. */
    uint32_t major = trace_stream_device(trace, stream)->compute_major;

    if (major && major < FIRST_MAJOR_WITH_MAPS)
        memset(code->uses, 0, capture->functions.count);
    return rc;
}

void code_free(struct code *code)
{
    free(code->uses);
    free(code->constant);
}
