#include "model/whatif/spread/spans.h"

#include <string.h>

#include "base/number.h"

enum {
    /* No allocator hands out less, so any other pointer is into the middle of a buffer. */
    BUFFER_ALIGNMENT = 256
};

struct span_builder {
    struct pointer_spans *spans;
    const struct capture *capture;
    /* Of the captured op in hand. */
    ARRAY(uint64_t) words; /* that may be pointers, in rising order */
    uint32_t passed;       /* how many of them are not above the access in hand */
    uint32_t first_span;
    bool indirect; /* it reached device memory with no pointer of its own */
};

static int word_compare(const void *left, const void *right)
{
    return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

static void words_collect(struct span_builder *builder, const struct captured_op *captured_op)
{
    uint32_t count = captured_op->argument_bytes / sizeof(uint64_t);

    builder->words.count = 0;
    array_reserve(&builder->words, count + 2);
    if (captured_op->kind == CAPTURED_OP_COPY || captured_op->kind == CAPTURED_OP_SET) {
        builder->words.items[builder->words.count++] = captured_op->to.address;
        builder->words.items[builder->words.count++] = captured_op->from.address;
    } else if (captured_op->kind == CAPTURED_OP_KERNEL && count) {
        memcpy(builder->words.items, captured_op_arguments(builder->capture, captured_op),
               count * sizeof(uint64_t));
        builder->words.count = count;
    }
    array_sort(&builder->words, word_compare);
}

static struct pointer_span *latest_span(const struct span_builder *builder)
{
    struct pointer_spans *spans = builder->spans;

    return spans->all.count > builder->first_span ? &spans->all.items[spans->all.count - 1] : NULL;
}

/* Adds MEM_ACCESS, which no pointer cuts, to the latest span or to a new one. */
static void mem_access_place(struct span_builder *builder, struct mem_access mem_access)
{
    const struct capture *capture = builder->capture;
    struct pointer_spans *spans = builder->spans;
    struct pointer_span *span = latest_span(builder);
    uint64_t pointer = builder->passed ? builder->words.items[builder->passed - 1] : 0;
    uint32_t index = capture_region_at(capture, mem_access.address);
    const struct region *region = index == NONE ? NULL : &capture->regions.items[index];
    bool on_device = region && region->kind == REGION_DEVICE;
    bool reached = on_device && pointer >= region->address;
    bool same_pointer = span && pointer < span->end,
         abuts = span && span->end == mem_access.address;
    bool continues = span && on_device && !span->fixed &&
                     (abuts ? same_pointer || pointer % BUFFER_ALIGNMENT : same_pointer && reached);

    if (!continues) {
        bool fixed = !reached || same_pointer;

        builder->indirect |= on_device && fixed;
        array_push(&spans->all,
                   (struct pointer_span){.address = fixed ? mem_access.address : pointer,
                                         .captured_op = mem_access.captured_op,
                                         .first_mem_access = spans->mem_accesses.count,
                                         .fixed = fixed});
        span = &spans->all.items[spans->all.count - 1];
    }
    span->end = mem_access.address + mem_access.size_bytes;
    span->mem_access_count++;
    span->writes |= mem_access_writes(&mem_access);
    array_push(&spans->mem_accesses, mem_access);
}

static void mem_access_divide(struct span_builder *builder, struct mem_access mem_access)
{
    const uint64_t *words = builder->words.items;

    for (uint64_t end = mem_access.address + mem_access.size_bytes; mem_access.address < end;
         mem_access.address += mem_access.size_bytes) {
        while (builder->passed < builder->words.count &&
               words[builder->passed] <= mem_access.address)
            builder->passed++;

        uint64_t cut = builder->passed < builder->words.count ? words[builder->passed] : end;

        mem_access.size_bytes = MIN(cut, end) - mem_access.address;
        mem_access_place(builder, mem_access);
    }
}

static void spans_finish(struct span_builder *builder)
{
    struct pointer_spans *spans = builder->spans;

    for (uint32_t i = builder->first_span; i < spans->all.count; i++) {
        struct pointer_span *span = &spans->all.items[i];
        bool begins_next = i + 1 < spans->all.count && span[1].address == span->end;

        span->fixed |= builder->indirect;
        span->end_pointer = !span->fixed && !begins_next &&
                            bsearch(&span->end, builder->words.items, builder->words.count,
                                    sizeof span->end, word_compare);
    }
}

void spans_find(struct pointer_spans *spans, const struct capture *capture)
{
    struct span_builder builder = {.spans = spans, .capture = capture};
    const struct mem_access *mem_accesses = capture->mem_accesses.items;

    for (uint32_t i = 0; i < capture->mem_accesses.count;) {
        uint32_t captured_op = mem_accesses[i].captured_op;

        builder.passed = 0;
        builder.first_span = spans->all.count;
        builder.indirect = false;
        words_collect(&builder, &capture->captured_ops.items[captured_op]);
        for (; i < capture->mem_accesses.count && mem_accesses[i].captured_op == captured_op; i++)
            mem_access_divide(&builder, mem_accesses[i]);
        spans_finish(&builder);
    }
    array_free(&builder.words);
}

void spans_free(struct pointer_spans *spans)
{
    array_free(&spans->all);
    array_free(&spans->mem_accesses);
}
