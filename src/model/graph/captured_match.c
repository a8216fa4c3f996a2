#include "model/graph/captured_match.h"

#include "model/graph/step_match.h"
#include "trace/order.h"

/* The captured steps of one worker, by number. */
struct turns {
    uint32_t first, count;
};

struct matching {
    const struct trace *trace;
    uint32_t *captured_ops; /* the result */
    struct turns *turns;    /* for each thread */
    struct map models;      /* (worker, turn) to the captured step */
    /* The ops of step i, in order of issue, are ops[firsts[i]] up to ops[firsts[i + 1]]. */
    uint32_t *firsts, *ops;
    struct step_matcher matcher;
};

static bool is_matchable(const struct op *op)
{
    return op->step != NONE && op->call != NONE && op->kind != OP_DELAY;
}

static void ops_group_by_step(struct matching *matching)
{
    const struct trace *trace = matching->trace;
    struct launches launches = {0};
    uint32_t *firsts = matching->firsts = zeroed_new(trace->steps.count + 1, sizeof *firsts);

    matching->ops = indexes_new(trace->ops.count);
    launches_index(&launches, trace);
    array_each (op, &trace->ops)
        if (is_matchable(op))
            firsts[op->step]++;
    for (uint32_t step = 0; step < trace->steps.count; step++)
        firsts[step + 1] += firsts[step];
    for (uint32_t i = launches.first[trace->calls.count]; i--;) {
        const struct op *op = &trace->ops.items[launches.ops[i]];

        if (is_matchable(op))
            matching->ops[--firsts[op->step]] = launches.ops[i];
    }
    launches_free(&launches);
}

static uint32_t step_op_count(const struct matching *matching, uint32_t step)
{
    return matching->firsts[step + 1] - matching->firsts[step];
}

static const uint32_t *step_ops(const struct matching *matching, uint32_t step)
{
    return matching->ops + matching->firsts[step];
}

/* A worker may have been in the middle of a step when the capture began or ended. */
static bool is_wholly_captured(const struct matching *matching, uint32_t step)
{
    for (uint32_t i = 0; i < step_op_count(matching, step); i++)
        if (matching->captured_ops[step_ops(matching, step)[i]] == NONE)
            return false;
    return step_op_count(matching, step);
}

/* Visits the ops of STEP, to learn them if it is its own MODEL, or else to look them up there. */
static void step_match_exactly(struct matching *matching, uint32_t step, uint32_t model)
{
    const struct trace *trace = matching->trace;

    for (uint32_t i = 0; i < step_op_count(matching, step); i++) {
        uint32_t op = step_ops(matching, step)[i];
        uint32_t position = step_matcher_next(&matching->matcher, step,
                                              step_match_op_key(trace, &trace->ops.items[op]));

        if (step == model)
            step_matcher_put(&matching->matcher, position, step, op);

        uint32_t match = step_matcher_get(&matching->matcher, position, model);

        /* Keys are hashes, and a captured op must never run for an op of another kind. */
        if (matching->captured_ops[op] == NONE && match != NONE &&
            trace->ops.items[match].kind == trace->ops.items[op].kind)
            matching->captured_ops[op] = matching->captured_ops[match];
    }
}

static void models_learn(struct matching *matching)
{
    array_each (step, &matching->trace->steps) {
        uint32_t index = array_index(&matching->trace->steps, step);
        struct turns *turns = &matching->turns[step->thread];

        if (!is_wholly_captured(matching, index) ||
            (turns->count && step->number != turns->first + turns->count))
            continue;
        if (!turns->count)
            turns->first = step->number;
        map_put(&matching->models, step->thread, turns->count++, index);
        step_match_exactly(matching, index, index);
    }
}

static bool differs_only_by_drift(const struct matching *matching, uint32_t step, uint32_t model)
{
    const struct trace *trace = matching->trace;
    uint32_t count = step_op_count(matching, step), renamed = 0;

    if (count != step_op_count(matching, model))
        return false;
    for (uint32_t i = 0; i < count; i++) {
        const struct op *a = &trace->ops.items[step_ops(matching, step)[i]];
        const struct op *b = &trace->ops.items[step_ops(matching, model)[i]];

        if (a->kind != b->kind || (a->kind != OP_KERNEL && a->name != b->name) ||
            trace->calls.items[a->call].stream != trace->calls.items[b->call].stream)
            return false;
        renamed += a->name != b->name;
    }
    return renamed <= count / 4;
}

static void step_match(struct matching *matching, const struct step *step)
{
    const struct turns *turns = &matching->turns[step->thread];
    uint32_t index = array_index(&matching->trace->steps, step);

    if (!turns->count || step->number - turns->first < turns->count)
        return;

    int64_t turn = ((int64_t)step->number - turns->first) % turns->count;
    uint32_t model =
        map_get(&matching->models, step->thread, (uint64_t)((turn + turns->count) % turns->count));

    if (!differs_only_by_drift(matching, index, model)) {
        step_match_exactly(matching, index, model);
        return;
    }
    for (uint32_t i = 0; i < step_op_count(matching, index); i++) {
        uint32_t *captured_op = &matching->captured_ops[step_ops(matching, index)[i]];

        if (*captured_op == NONE)
            *captured_op = matching->captured_ops[step_ops(matching, model)[i]];
    }
}

uint32_t *captured_ops_match(const struct trace *trace)
{
    const struct capture *capture = trace->capture;
    struct matching matching = {
        .trace = trace,
        .captured_ops = indexes_new(trace->ops.count),
        .turns = zeroed_new(trace->threads.count, sizeof *matching.turns),
    };

    ops_group_by_step(&matching);

    for (uint32_t i = 0; i < capture->captured_ops.count; i++)
        matching.captured_ops[capture->captured_ops.items[i].op] = i;
    models_learn(&matching);
    array_each (step, &trace->steps)
        step_match(&matching, step);
    free(matching.turns);
    free(matching.firsts);
    free(matching.ops);
    map_free(&matching.models);
    step_matcher_free(&matching.matcher);
    return matching.captured_ops;
}
