#include "record/convert/stacks.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/number.h"
#include "base/text.h"
#include "record/convert/lines.h"
#include "trace/capture/capture.h"
#include "trace/stacks.h"

enum {
    CAPTURED_FRAMES = 6
};

struct stack_move {
    const struct spool_stacks *stacks;
    struct trace *trace;
    source_line_array lines;
    uint32_t *line_indexes;          /* for each native frame that is used and kept, else NONE */
    uint32_t *moved;                 /* for each frame that has been, its index in the trace */
    ARRAY(struct stack_frame) chain; /* of one stack, from the inside out */
};

void spool_stacks_add(struct spool_stacks *stacks, struct spool_frame frame)
{
    frame.caller = spool_stacks_find(stacks, frame.caller);
    if (frame.id)
        map_put(&stacks->indexes, frame.id, 0, stacks->frames.count);
    array_push(&stacks->frames, frame);
}

void spool_stacks_free(struct spool_stacks *stacks)
{
    array_free(&stacks->frames);
    map_free(&stacks->indexes);
    map_free(&stacks->by_node);
}

/* Lists the addresses in the stacks that are used. */
static void addresses_list(struct stack_move *move, const stack_use_array *uses)
{
    const struct spool_frame *frames = move->stacks->frames.items;
    bool *used = zeroed_new(move->stacks->frames.count, sizeof *used);

    array_each (use, uses) {
        for (uint32_t i = **use; i != NONE && !used[i]; i = frames[i].caller) {
            used[i] = true;
            if (frames[i].function || !frames[i].file ||
                module_is_omitted(trace_name(move->trace, frames[i].file)))
                continue;
            move->line_indexes[i] = move->lines.count;
            array_push(&move->lines,
                       (struct source_line){.address = frames[i].place, .module = frames[i].file});
        }
    }
    free(used);
}

static int addresses_resolve(struct stack_move *move)
{
    struct names *names = &move->trace->names;
    bool *done = zeroed_new(names_count(names), sizeof *done);
    int failure = 0;

    for (uint32_t i = 0; !failure && i < move->lines.count; i++) {
        uint32_t module = move->lines.items[i].module;

        if (!done[module])
            failure = lines_resolve(&move->lines, module, names);
        done[module] = true;
    }
    free(done);
    return failure;
}

/* Code without lines is shown as its module and the address in that. */
static void native_frame_add(struct stack_move *move, const struct source_line *line,
                             const char **stub)
{
    struct trace *trace = move->trace;
    struct stack_frame frame = {.file = line->file, .function = line->function, .line = line->line};

    if (!frame.file) {
        char *address = text_format("%s+%#" PRIx64, trace_name(trace, line->module), line->address);

        frame.file = names_add(&trace->names, address);
        free(address);
    }
    frame.kind =
        native_frame_kind(trace_name(trace, frame.file), trace_name(trace, frame.function), stub);
    array_push(&move->chain, frame);
}

/* What a native frame is depends on those within it, so each such stack is made as a whole. */
static uint32_t native_stack_move(struct stack_move *move, uint32_t innermost)
{
    const char *stub = "";

    move->chain.count = 0;
    for (uint32_t i = innermost; i != NONE; i = move->stacks->frames.items[i].caller)
        for (uint32_t at = move->line_indexes[i]; at < move->lines.count;
             at = move->lines.items[at].inlined_at ?: NONE)
            native_frame_add(move, &move->lines.items[at], &stub);
    return trace_add_stack(move->trace, move->chain.items, move->chain.count);
}

static uint32_t python_stack_move(struct stack_move *move, uint32_t innermost)
{
    const struct spool_frame *frames = move->stacks->frames.items;
    struct trace *trace = move->trace;
    index_array fresh = {0};
    uint32_t known = innermost;

    for (; known != NONE && move->moved[known] == NONE; known = frames[known].caller)
        array_push(&fresh, known);

    uint32_t index = known == NONE ? NONE : move->moved[known];

    for (uint32_t i = fresh.count; i--;) {
        const struct spool_frame *seen = &frames[fresh.items[i]];
        struct stack_frame frame = {
            .caller = index,
            .file = seen->file,
            .function = seen->function,
            .line = (uint32_t)MIN(seen->place, INT32_MAX),
            .kind = python_frame_kind(trace, trace_name(trace, seen->file), index),
        };

        index = move->moved[fresh.items[i]] = trace_add_frame(trace, frame);
    }
    array_free(&fresh);
    return index;
}

int spool_stacks_move(const struct spool_stacks *stacks, const stack_use_array *uses,
                      struct trace *trace)
{
    struct stack_move move = {.stacks = stacks,
                              .trace = trace,
                              .line_indexes = indexes_new(stacks->frames.count),
                              .moved = indexes_new(stacks->frames.count)};

    addresses_list(&move, uses);

    int failure = addresses_resolve(&move);

    array_each (use, uses) {
        uint32_t stack = **use;

        if (stack != NONE && move.moved[stack] == NONE)
            move.moved[stack] = stacks->frames.items[stack].function
                                    ? python_stack_move(&move, stack)
                                    : native_stack_move(&move, stack);
        **use = stack == NONE ? NONE : move.moved[stack];
    }
    array_free(&move.lines);
    array_free(&move.chain);
    free(move.line_indexes);
    free(move.moved);
    return failure;
}

static void captured_frames_add(struct trace *trace, uint32_t captured_op, uint32_t stack)
{
    struct capture *capture = trace->capture;
    uint32_t at = frame_shown(trace, stack);

    for (uint32_t kept = 0; at != NONE && kept < CAPTURED_FRAMES; kept++) {
        const struct stack_frame *frame = &trace->frames.items[at];

        at = frame_shown_next(trace, at);
        array_push(&capture->frames,
                   (struct frame){
                       .captured_op = captured_op,
                       .function = names_add(&capture->names, trace_name(trace, frame->function)),
                       .file = names_add(&capture->names, trace_name(trace, frame->file)),
                       .line = frame->line,
                   });
    }
}

void capture_sites_add(struct trace *trace, struct warnings *warnings)
{
    struct capture *capture = trace->capture;
    uint32_t siteless = 0, lineless = 0;

    for (uint32_t i = 0; capture && i < capture->captured_ops.count; i++) {
        const struct op *op = &trace->ops.items[capture->captured_ops.items[i].op];
        uint32_t first = capture->frames.count;

        captured_frames_add(trace, i, op_stack(trace, op));
        siteless += first == capture->frames.count;
        lineless += first < capture->frames.count && !capture->frames.items[first].line;
    }
    if (warnings && siteless)
        warnings_add(warnings, "%u captured ops have no launch site outside libraries", siteless);
    if (warnings && lineless)
        warnings_add(warnings, "%u launch sites have no line: build the program with -g", lineless);
}
