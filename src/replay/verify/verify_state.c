#include "replay/verify/verify_state.h"

#include <string.h>

#include "base/child.h"
#include "base/number.h"

/* What is known of a captured op. A cell has the first two, if its value has. */
enum {
    TAINT_VARIES = 1 << 0,
    TAINT_STAND_IN = 1 << 1,
    TAINTS = TAINT_VARIES | TAINT_STAND_IN,
    AFTER_ATOMICS = 1 << 2, /* passes on as a taint does, but only explains a failure */
    READS_TAINT = 1 << 3,
    SUBSTITUTES_ATOMICS = 1 << 4,
    SUBSTITUTES_ALL = 1 << 5,
    SUBSTITUTES = SUBSTITUTES_ATOMICS | SUBSTITUTES_ALL,
    /* It takes turns with another stream's atomic updates, so its own result is not defined. */
    SHARES_ATOMICS = 1 << 6,
};

/* Declares CELL, which visits those of MEM_ACCESS. */
#define cells_each(cell, state, mem_access)                                                        \
    for (uint32_t cell = cell_at(&(state)->cells, (mem_access)->address),                          \
                  cell##_end = cell_at(&(state)->cells, mem_access_end(mem_access));               \
         (cell) < cell##_end; (cell)++)

/* Declares MEM_ACCESS, which visits those of the captured ops from FIRST up to END. */
/* NOLINTBEGIN(bugprone-macro-parentheses): a declared name takes none */
#define mem_accesses_each(mem_access, capture, first, end)                                         \
    for (const struct mem_access *mem_access = (capture)->mem_accesses.items +                     \
                                               capture_first_mem_access(capture, first),           \
                                 *mem_access##_end_ = (capture)->mem_accesses.items +              \
                                                      capture_first_mem_access(capture, end);      \
         mem_access < mem_access##_end_; mem_access++)
/* NOLINTEND(bugprone-macro-parentheses) */

static const struct op *captured_op_op(const struct verify_state *state, uint32_t captured_op)
{
    return &state->trace->ops.items[state->trace->capture->captured_ops.items[captured_op].op];
}

/* Whether CAPTURED_OP is a collective whose results are delivered. */
static bool is_delivered(const struct verify_state *state, uint32_t captured_op)
{
    return state->real[captured_op] &&
           state->trace->capture->captured_ops.items[captured_op].kind == CAPTURED_OP_COLLECTIVE;
}

static bool mem_access_overwrites(const struct mem_access *mem_access)
{
    return mem_access->exact && mem_access->access == ACCESS_WRITE;
}

/* Cutting memory into ranges */

struct history {
    uint32_t opener, writer;
    bool touched, overwritten, atomic;
    bool claimed; /* by the region in which it was last written */
};

#define UNWRITTEN ((struct history){.opener = NONE, .writer = NONE})

static void history_add(struct history *history, const struct mem_access *mem_access,
                        struct verify_state *state)
{
    bool atomic = mem_access->access & ACCESS_ATOMIC;

    if (!history->touched && mem_access_overwrites(mem_access))
        history->opener = mem_access->captured_op;
    history->touched = true;
    if (!mem_access_writes(mem_access))
        return;
    if (atomic && history->atomic &&
        captured_op_op(state, history->writer)->stream !=
            captured_op_op(state, mem_access->captured_op)->stream) {
        state->flags[history->writer] |= SHARES_ATOMICS;
        state->flags[mem_access->captured_op] |= SHARES_ATOMICS;
    }
    history->writer = mem_access->captured_op;
    history->overwritten = mem_access_overwrites(mem_access);
    history->atomic = atomic;
}

static struct history *histories_new(struct verify_state *state)
{
    struct history *histories = zeroed_new(state->cells.bounds.count, sizeof *histories);

    for (uint32_t i = 0; i < state->cells.bounds.count; i++)
        histories[i] = UNWRITTEN;
    array_each (mem_access, &state->trace->capture->mem_accesses)
        cells_each (cell, state, mem_access)
            history_add(&histories[cell], mem_access, state);
    return histories;
}

static bool range_continues(const struct verify_range *last, const struct verify_range *next)
{
    return next->offset % CHUNK_BYTES && last->region == next->region &&
           last->offset + last->size_bytes == next->offset && last->writer == next->writer &&
           last->opener == next->opener && last->overwritten == next->overwritten &&
           last->atomic == next->atomic;
}

/* Bytes that no captured op is known to write are compared only in chunks that the program changed.
 * The host may write pinned memory. */
static bool is_changed_chunk(const struct verify_state *state, const struct region *region,
                             int64_t offset)
{
    const struct capture *capture = state->trace->capture;
    uint32_t final = region_final_blob(region);

    return state->against_program && region->kind != REGION_PINNED && region->before != NONE &&
           final != NONE &&
           blob_chunk(capture, region->before, offset) != blob_chunk(capture, final, offset);
}

/* Adds the bytes of region INDEX in CELL, which have one HISTORY. */
static void ranges_add(struct verify_state *state, uint32_t index, uint32_t cell,
                       const struct history *history)
{
    const struct region *region = &state->trace->capture->regions.items[index];
    int64_t start = (int64_t)(state->cells.bounds.items[cell] - region->address);
    int64_t end = (int64_t)(state->cells.bounds.items[cell + 1] - region->address);

    for (int64_t size; start < end; start += size) {
        size = MIN(end - start, CHUNK_BYTES - start % CHUNK_BYTES);

        struct verify_range next = {start,           (uint32_t)size,  index,
                                    history->writer, history->opener, history->overwritten,
                                    history->atomic};
        uint32_t count = state->ranges.count;

        if (next.writer == NONE && !is_changed_chunk(state, region, start))
            continue;
        if (count && range_continues(&state->ranges.items[count - 1], &next))
            state->ranges.items[count - 1].size_bytes += next.size_bytes;
        else
            array_push(&state->ranges, next);
    }
}

static bool was_live(const struct verify_state *state, const struct region *region,
                     uint32_t captured_op)
{
    return !region->freed_ns ||
           state->trace->calls.items[captured_op_op(state, captured_op)->call].start_ns <=
               region->freed_ns;
}

static void region_cut(struct verify_state *state, uint32_t index, struct history *histories)
{
    const struct region *region = &state->trace->capture->regions.items[index];
    const struct mem_access whole = {.address = region->address, .size_bytes = region->size_bytes};

    cells_each (cell, state, &whole) {
        struct history *history = &histories[cell];
        bool written = history->writer != NONE;

        if (region->kind == REGION_FOREIGN || history->claimed ||
            (written && !was_live(state, region, history->writer)))
            continue;
        history->claimed = written;
        ranges_add(state, index, cell, history);
    }
}

/* Those that were freed come first, in that order; and last those of which nothing is known. */
static int64_t region_rank(const struct region *region)
{
    return region->freed_ns ? region->freed_ns : INT64_MAX - (region->after != NONE);
}

static int lifetime_compare(const void *left, const void *right, void *regions)
{
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    int64_t a_rank = region_rank((struct region *)regions + a);
    int64_t b_rank = region_rank((struct region *)regions + b);

    return a_rank != b_rank ? COMPARE(a_rank, b_rank) : COMPARE(a, b);
}

/* An address may have been given out several times. Its bytes go to the first region that was freed
 * after they were last written, and so are compared with what that held. */
static void ranges_cut(struct verify_state *state)
{
    const struct capture *capture = state->trace->capture;

    array_each (region, &capture->regions) {
        array_push(&state->cells.bounds, region->address);
        array_push(&state->cells.bounds, region->address + (uint64_t)region->size_bytes);
    }
    cells_cut(&state->cells, capture);

    struct history *histories = histories_new(state);
    uint32_t *order = indexes_new(capture->regions.count);

    for (uint32_t i = 0; i < capture->regions.count; i++)
        order[i] = i;
    qsort_r(order, capture->regions.count, sizeof *order, lifetime_compare, capture->regions.items);
    for (uint32_t i = 0; i < capture->regions.count; i++)
        region_cut(state, order[i], histories);
    free(histories);
    free(order);
}

void verify_state_open(struct verify_state *state, const struct trace *trace, bool against_program)
{
    const struct capture *capture = trace->capture;
    size_t captured_ops = capture->captured_ops.count;

    state->trace = trace;
    state->against_program = against_program;
    state->real = zeroed_new(captured_ops, sizeof *state->real);
    state->flags = zeroed_new(captured_ops, sizeof *state->flags);
    ranges_cut(state);

    size_t ranges = state->ranges.count;

    state->initial = shared_new(3 * ranges * sizeof *state->initial);
    state->serial_inputs = shared_new(2 * captured_ops * sizeof *state->serial_inputs);
    state->nondeterministic = shared_new(captured_ops * sizeof *state->nondeterministic);
    state->serial = state->initial + ranges;
    state->scheduled = state->initial + 2 * ranges;
    state->scheduled_inputs = state->serial_inputs + captured_ops;
    array_each (captured_op, &capture->captured_ops)
        state->real[array_index(&capture->captured_ops, captured_op)] =
            captured_op->kind != CAPTURED_OP_OPAQUE;
}

void verify_state_close(struct verify_state *state)
{
    array_free(&state->ranges);
    array_free(&state->hooks);
    cells_free(&state->cells);
    shared_free(state->initial);
    shared_free(state->serial_inputs);
    shared_free(state->nondeterministic);
    free(state->real);
    free(state->flags);
}

void verify_state_bind(struct verify_state *state, const struct graph *graph,
                       const struct binding *bindings)
{
    memset(state->real, 0, state->trace->capture->captured_ops.count * sizeof *state->real);
    for (uint32_t i = 0; i < graph->tasks.count; i++)
        if (bindings[i].captured_op != NONE)
            state->real[bindings[i].captured_op] = true;
}

/* Following taints through memory */

struct taint_walk {
    struct verify_state *state;
    /* While planning, NULL. Else the plan stands, and this says which captured ops' outputs
     * differed. */
    const bool *differs;
    uint8_t *taints;        /* for each cell */
    uint32_t *last_writers; /* for each cell that the current call writes */
    uint32_t checkpointed;  /* a captured op of that call that has checkpoints, or NONE */
    bool replan;
};

static bool has_checkpoints(const struct capture *capture, uint32_t captured_op)
{
    return capture_first_checkpoint(capture, captured_op) <
           capture_first_checkpoint(capture, captured_op + 1);
}

/* A write that is not exact may leave the old value, and so counts as a read. */
static uint8_t inputs_taints(const struct taint_walk *walk, uint32_t captured_op)
{
    uint8_t taints = 0;

    mem_accesses_each (mem_access, walk->state->trace->capture, captured_op, captured_op + 1) {
        taints |= mem_access->access & ACCESS_ATOMIC && mem_access->exact ? AFTER_ATOMICS : 0;
        if (!mem_access_overwrites(mem_access))
            cells_each (cell, walk->state, mem_access)
                taints |= walk->taints[cell];
    }
    return taints;
}

/* Atomics are substituted even if the runs on one stream agree, as they may do so by chance. */
static uint8_t substitution_choose(const struct taint_walk *walk, uint32_t captured_op,
                                   uint8_t flags)
{
    const struct capture *capture = walk->state->trace->capture;

    if (walk->checkpointed == NONE || !walk->state->real[captured_op] || flags & SHARES_ATOMICS)
        return 0;
    if (flags & TAINT_VARIES)
        return SUBSTITUTES_ALL;
    mem_accesses_each (mem_access, capture, captured_op, captured_op + 1)
        if (mem_access->access & ACCESS_ATOMIC && has_checkpoints(capture, captured_op))
            return SUBSTITUTES_ATOMICS;
    return 0;
}

static void hook_add(struct verify_state *state, struct verify_hook hook)
{
    struct verify_hook *last =
        state->hooks.count ? &state->hooks.items[state->hooks.count - 1] : NULL;

    if (!last || last->captured_op != hook.captured_op || last->kind != hook.kind ||
        last->subject != hook.subject ||
        last->address + (uint64_t)last->size_bytes != hook.address) {
        array_push(&state->hooks, hook);
        return;
    }
    last->size_bytes += hook.size_bytes;
}

/* A checkpoint has device memory, as it was after the whole call. */
static bool is_in_checkpoint(const struct taint_walk *walk, uint32_t cell, uint32_t captured_op)
{
    const struct capture *capture = walk->state->trace->capture;
    uint32_t region = capture_region_at(capture, walk->state->cells.bounds.items[cell]);

    return walk->last_writers[cell] == captured_op && region != NONE &&
           capture->regions.items[region].kind == REGION_DEVICE;
}

static void mem_access_taint(struct taint_walk *walk, const struct mem_access *mem_access,
                             uint8_t flags)
{
    struct verify_state *state = walk->state;
    const uint64_t *bounds = state->cells.bounds.items;
    bool wanted = flags & SUBSTITUTES_ALL ||
                  (flags & SUBSTITUTES_ATOMICS && mem_access->access & ACCESS_ATOMIC);

    cells_each (cell, state, mem_access) {
        bool substituted = wanted && is_in_checkpoint(walk, cell, mem_access->captured_op);

        walk->taints[cell] = substituted ? 0 : flags & (TAINTS | AFTER_ATOMICS);
        if (substituted && !walk->differs)
            hook_add(state, (struct verify_hook){
                                bounds[cell], (int64_t)(bounds[cell + 1] - bounds[cell]),
                                mem_access->captured_op, walk->checkpointed, HOOK_SUBSTITUTE});
    }
}

static void captured_op_taint(struct taint_walk *walk, uint32_t captured_op)
{
    struct verify_state *state = walk->state;
    uint8_t planned = state->flags[captured_op], flags = inputs_taints(walk, captured_op);

    if (walk->differs && walk->differs[captured_op] && !(flags & TAINT_VARIES))
        state->nondeterministic[captured_op] = true;
    flags |= (planned & SHARES_ATOMICS) | (flags & TAINTS ? READS_TAINT : 0) |
             (state->nondeterministic[captured_op] ? TAINT_VARIES : 0) |
             (state->real[captured_op] ? 0 : TAINT_STAND_IN);

    /* Its results are the program's, whatever it reads. */
    if (is_delivered(state, captured_op))
        flags = flags & (TAINTS | AFTER_ATOMICS) ? READS_TAINT : 0;

    uint8_t substitution = substitution_choose(walk, captured_op, flags);

    if (walk->differs) {
        walk->replan |= substitution != (planned & SUBSTITUTES);
        flags |= planned & SUBSTITUTES;
    } else {
        state->flags[captured_op] = flags |= substitution;
    }
    mem_accesses_each (mem_access, state->trace->capture, captured_op, captured_op + 1)
        if (mem_access_writes(mem_access))
            mem_access_taint(walk, mem_access, flags);
}

/* The captured ops from FIRST up to END are those of one call. */
static void call_taint(struct taint_walk *walk, uint32_t first, uint32_t end)
{
    const struct capture *capture = walk->state->trace->capture;
    uint32_t checkpoint = capture_first_checkpoint(capture, first);

    walk->checkpointed = checkpoint < capture_first_checkpoint(capture, end)
                             ? capture->checkpoints.items[checkpoint].captured_op
                             : NONE;
    mem_accesses_each (mem_access, capture, first, walk->checkpointed == NONE ? first : end)
        if (mem_access_writes(mem_access))
            cells_each (cell, walk->state, mem_access)
                walk->last_writers[cell] = mem_access->captured_op;
    for (uint32_t captured_op = first; captured_op < end; captured_op++)
        captured_op_taint(walk, captured_op);
}

static void taints_spread(struct taint_walk *walk)
{
    const struct verify_state *state = walk->state;
    uint32_t count = state->trace->capture->captured_ops.count;

    walk->taints = zeroed_new(state->cells.bounds.count, sizeof *walk->taints);
    walk->last_writers = indexes_new(state->cells.bounds.count);

    for (uint32_t first = 0, end = 0; first < count; first = end) {
        while (end < count &&
               captured_op_op(state, end)->call == captured_op_op(state, first)->call)
            end++;
        call_taint(walk, first, end);
    }
    free(walk->taints);
    free(walk->last_writers);
}

void verify_state_note_differences(struct verify_state *state, const bool *differs, bool *replan)
{
    uint32_t count = state->trace->capture->captured_ops.count;
    bool *of_captured_ops = zeroed_new(count, sizeof *of_captured_ops);
    struct taint_walk walk = {.state = state, .differs = of_captured_ops};

    for (uint32_t captured_op = 0; captured_op < count; captured_op++)
        of_captured_ops[captured_op] = differs[verify_state_output_slot(state, captured_op)] ||
                                       differs[verify_state_input_slot(state, captured_op)];
    array_each (range, &state->ranges)
        if (range->writer != NONE)
            of_captured_ops[range->writer] |= differs[array_index(&state->ranges, range)];

    taints_spread(&walk);

    *replan = walk.replan;
    free(of_captured_ops);
}

/* Planning the hooks */

bool verify_range_is_relocated(const struct verify_state *state, const struct verify_range *range,
                               const struct graph *graph)
{
    const struct relocation *moves = graph ? graph->relocations.items : NULL;
    uint32_t count = graph ? graph->relocations.count : 0;
    uint64_t address = verify_range_address(state, range);

    for (uint32_t i = LEADING(count, moves[at].captured_op < range->writer);
         i < count && moves[i].captured_op == range->writer; i++)
        if (moves[i].address < address + range->size_bytes &&
            address < moves[i].address + (uint64_t)moves[i].size_bytes)
            return true;
    return false;
}

/* Bytes that the steps read first can only be poisoned once their old value has been used. */
static bool is_poisoned_late(const struct verify_state *state, const struct verify_range *range)
{
    return range->overwritten && !verify_range_is_poisoned(state, range) &&
           !(state->flags[range->writer] & TAINTS);
}

static bool has_hashed_inputs(const struct verify_state *state, uint32_t captured_op)
{
    return (state->flags[captured_op] & SUBSTITUTES || is_delivered(state, captured_op)) &&
           !(state->flags[captured_op] & READS_TAINT);
}

/* Inputs are hashed again after the op, as another may have overwritten them while it ran. */
static void mem_access_hook(struct verify_state *state, const struct mem_access *mem_access,
                            bool outputs)
{
    uint32_t captured_op = mem_access->captured_op;
    struct verify_hook hook = {mem_access->address, mem_access->size_bytes, captured_op,
                               verify_state_input_slot(state, captured_op), HOOK_HASH_BEFORE};
    bool input =
        has_hashed_inputs(state, captured_op) &&
        (mem_access->exact ? mem_access_reads(mem_access) : !mem_access_writes(mem_access));

    if (input)
        hook_add(state, hook);
    hook.kind = HOOK_HASH_AFTER;
    if (mem_access_writes(mem_access))
        hook.subject = verify_state_output_slot(state, captured_op);
    if (mem_access_writes(mem_access) ? outputs && state->real[captured_op] : input)
        hook_add(state, hook);
}

static void range_hook(struct verify_state *state, const struct verify_range *range,
                       const struct graph *graph)
{
    struct verify_hook hook = {verify_range_address(state, range), range->size_bytes, range->writer,
                               0, HOOK_POISON};

    if (is_poisoned_late(state, range))
        hook_add(state, hook);
    hook.kind = HOOK_HASH_BEFORE;
    hook.subject = verify_state_prior_slot(state, array_index(&state->ranges, range));
    if (!graph && state->real[range->writer] && !range->overwritten)
        hook_add(state, hook);
    hook.kind = HOOK_HASH_AFTER;
    hook.subject = array_index(&state->ranges, range);
    if (verify_range_is_relocated(state, range, graph))
        hook_add(state, hook);
}

static int hook_compare(const void *left, const void *right)
{
    const struct verify_hook *a = left, *b = right;

    return a->captured_op != b->captured_op ? COMPARE(a->captured_op, b->captured_op)
                                            : COMPARE(a->kind, b->kind);
}

void verify_state_plan(struct verify_state *state, const struct graph *graph)
{
    state->hooks.count = 0;
    taints_spread(&(struct taint_walk){.state = state});
    array_each (mem_access, &state->trace->capture->mem_accesses)
        mem_access_hook(state, mem_access, !graph);
    array_each (range, &state->ranges)
        if (range->writer != NONE)
            range_hook(state, range, graph);
    array_sort(&state->hooks, hook_compare);
}

/* Judging a run */

/* The host is free to change what it has downloaded, and a replay does not follow it in that. */
static bool is_comparable(const struct verify_state *state, uint32_t index)
{
    const struct capture *capture = state->trace->capture;
    const struct verify_range *range = &state->ranges.items[index];
    const struct region *region = &capture->regions.items[range->region];

    return !state->against_program ||
           (region_final_blob(region) != NONE &&
            !(region->kind == REGION_PINNED &&
              capture->captured_ops.items[range->writer].kind == CAPTURED_OP_COPY &&
              state->serial[index].differing_bytes));
}

/* Names CAPTURED_OP and the range of its footprint at ADDRESS, unless an earlier one has been
 * named. */
static void blame(struct verification *verification, uint32_t *blamed,
                  const struct verify_state *state, uint32_t captured_op, uint64_t address)
{
    const struct capture *capture = state->trace->capture;
    const struct mem_access *mem_access =
        &capture->mem_accesses.items[capture_first_mem_access(capture, captured_op)];

    if (captured_op >= *blamed)
        return;
    *blamed = captured_op;
    while (mem_access_end(mem_access) <= address)
        mem_access++;
    verification->op = capture->captured_ops.items[captured_op].op;
    verification->address = address;
    verification->after_atomics = state->flags[captured_op] & AFTER_ATOMICS;
    verification->buffer = mem_access->address;
    verification->buffer_bytes = mem_access->size_bytes;
}

/* Stand-ins' originals, and kernels that vary, may have written elsewhere than is known. TAINTS are
 * those of all captured ops together. */
static void gap_judge(struct verification *verification, const struct verify_state *state,
                      uint32_t index, uint8_t taints)
{
    const struct finding *finding = &state->scheduled[index];
    int64_t *count = taints & TAINT_STAND_IN ? &verification->stand_in_bytes
                     : taints & TAINT_VARIES ? &verification->varying_bytes
                                             : &verification->unexplained_bytes;

    if (!verification->unexplained_bytes)
        verification->unexplained_address =
            verify_range_address(state, &state->ranges.items[index]) + finding->first;
    *count += finding->differing_bytes;
    verification->written_bytes += finding->differing_bytes;
}

static void range_judge(struct verification *verification, uint32_t *blamed,
                        const struct verify_state *state, uint32_t index)
{
    const struct verify_range *range = &state->ranges.items[index];
    const struct finding *finding = &state->scheduled[index];
    uint8_t flags = state->flags[range->writer];
    uint32_t differing = state->against_program
                             ? finding->differing_bytes
                             : (finding->hash != state->serial[index].hash) * range->size_bytes;

    if (is_delivered(state, range->writer) && !differing) {
        verification->received_bytes += range->size_bytes;
        return;
    }
    verification->written_bytes += range->size_bytes;
    if (flags & TAINT_STAND_IN) {
        verification->stand_in_bytes += range->size_bytes;
    } else if (flags & TAINT_VARIES || (flags & SUBSTITUTES && range->atomic)) {
        verification->varying_bytes += range->size_bytes;
    } else if (!is_comparable(state, index)) {
        verification->unsaved_bytes += range->size_bytes;
    } else if (!differing && finding->hash == state->initial[index].hash &&
               !is_poisoned_late(state, range)) {
        verification->unchanged_bytes += range->size_bytes;
    } else {
        verification->checked_bytes += range->size_bytes;
        verification->differing_bytes += differing;
        verification->serial_differs |= state->serial[index].differing_bytes != 0;
        if (differing)
            blame(verification, blamed, state, range->writer,
                  verify_range_address(state, range) + finding->first);
    }
}

/* An op that read wrong bytes would have left wrong ones, had those not been substituted. A
 * collective would have sent them. */
static void inputs_judge(struct verification *verification, uint32_t *blamed,
                         const struct verify_state *state, uint32_t captured_op)
{
    if (!has_hashed_inputs(state, captured_op) || !state->serial_inputs[captured_op] ||
        state->serial_inputs[captured_op] == state->scheduled_inputs[captured_op])
        return;
    mem_accesses_each (mem_access, state->trace->capture, captured_op, captured_op + 1) {
        if (!(is_delivered(state, captured_op) ? mem_access_reads(mem_access)
                                               : mem_access_writes(mem_access)))
            continue;
        verification->inputs_differ |= captured_op < *blamed;
        verification->differing_bytes += mem_access->size_bytes;
        blame(verification, blamed, state, captured_op, mem_access->address);
    }
}

void verify_state_judge(struct verification *verification, const struct verify_state *state)
{
    const struct capture *capture = state->trace->capture;
    uint32_t blamed = NONE;
    uint8_t taints = 0;

    *verification = (struct verification){.op = NONE, .varying_op = NONE};
    for (uint32_t captured_op = capture->captured_ops.count; captured_op--;) {
        taints |= state->flags[captured_op] & TAINTS;
        if (state->flags[captured_op] & (TAINT_VARIES | SUBSTITUTES))
            verification->varying_op = capture->captured_ops.items[captured_op].op;
    }
    for (uint32_t i = 0; i < state->ranges.count; i++) {
        if (state->ranges.items[i].writer == NONE)
            gap_judge(verification, state, i, taints);
        else
            range_judge(verification, &blamed, state, i);
    }
    for (uint32_t captured_op = 0; captured_op < capture->captured_ops.count; captured_op++)
        inputs_judge(verification, &blamed, state, captured_op);
    verification->differing_bytes = MIN(verification->differing_bytes, verification->written_bytes);
}
