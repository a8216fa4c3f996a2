#include "model/graph/select/stacks.h"

#include <string.h>

#include "base/number.h"
#include "base/text.h"
#include "model/graph/gaps.h"
#include "trace/paths.h"

uint32_t frame_term_name(const struct stack_frame *frame, enum term_kind kind)
{
    if ((frame->kind == FRAME_OPERATOR) != (kind == TERM_OPERATOR))
        return 0;
    return kind == TERM_AT ? frame->file : frame->function;
}

static bool frame_matches(const struct trace *trace, const struct stack_frame *frame,
                          const struct term *term)
{
    const char *name = trace_name(trace, frame_term_name(frame, term->kind));

    if (!*name)
        return false;
    if (term->kind == TERM_AT)
        return place_matches(term->text, name, frame->line);
    return (term->kind == TERM_FUNC ? function_matches : text_matches)(term->text, name);
}

bool stacks_filter(bool *stacks, const struct trace *trace, const struct term *term)
{
    bool *within = zeroed_new(trace->frames.count, sizeof *within), any = false;

    for (uint32_t i = 0; i < trace->frames.count; i++) {
        const struct stack_frame *frame = &trace->frames.items[i];

        within[i] =
            (frame->caller != NONE && within[frame->caller]) || frame_matches(trace, frame, term);
        stacks[i] &= within[i];
        any |= within[i];
    }
    free(within);
    return any;
}

void gap_shares_in_stacks(float *shares, const struct trace *trace, const bool *stacks,
                          enum pause_reading reading)
{
    struct gaps gaps = gaps_find(trace, reading);

    for (uint32_t i = 0; i < trace->calls.count; i++) {
        struct gap gap = gap_before(&gaps, &trace->calls.items[i]);
        int64_t inside_ns = 0;

        gap_each_part (part, trace, &gap, gap.awake_ns)
            inside_ns += part.stack != NONE && stacks[part.stack] ? part.end_ns - part.start_ns : 0;
        shares[i] = MIN(shares[i], gap_share(&gap, inside_ns));
    }
    gaps_free(&gaps);
}

/* 0 for the launch of a graph that was only captured there. */
static uint32_t line_of(const uint32_t *lines, const bool *stacks, const struct call *call)
{
    return call->stack != NONE && stacks[call->stack] ? lines[call->stack] : 0;
}

bool *entries_find(const struct trace *trace, const bool *launches, const bool *stacks)
{
    uint32_t *lines = indexes_new(trace->frames.count), first_line = NONE;
    bool *entries = zeroed_new(trace->calls.count, sizeof *entries);
    bool *inside = zeroed_new(trace->threads.count, sizeof *inside);

    /* A stack's line is that of its outermost match. */
    for (uint32_t i = 0; i < trace->frames.count; i++) {
        const struct stack_frame *frame = &trace->frames.items[i];

        lines[i] =
            frame->caller != NONE && stacks[frame->caller] ? lines[frame->caller] : frame->line;
    }
    for (uint32_t i = 0; i < trace->calls.count; i++)
        if (launches[i])
            first_line = MIN(first_line, line_of(lines, stacks, &trace->calls.items[i]));
    for (uint32_t i = 0; i < trace->calls.count; i++) {
        const struct call *call = &trace->calls.items[i];
        bool first = launches[i] && line_of(lines, stacks, call) == first_line;

        entries[i] = first && !inside[call_worker(call)];
        if (call_launches(call))
            inside[call_worker(call)] = first;
    }
    free(lines);
    free(inside);
    return entries;
}
