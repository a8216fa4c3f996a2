#include "model/graph/step_match.h"

uint64_t step_match_refine(uint64_t key, uint32_t group)
{
    return hash_mix(hash_mix(key) + group);
}

/* The stream is the call's, because those that a graph launch uses are the driver's choice. */
uint64_t step_match_op_key(const struct trace *trace, const struct op *op)
{
    uint64_t key = step_match_refine((uint64_t)op->name << 32 | op->shape, op->kind);

    return step_match_refine(key,
                             op->call == NONE ? op->stream : trace->calls.items[op->call].stream);
}

uint64_t step_match_call_key(const struct call *call)
{
    return (uint64_t)call->thread << 32 | call->name;
}

uint32_t step_matcher_next(struct step_matcher *matcher, uint32_t step, uint64_t key)
{
    uint32_t before = map_get(&matcher->counts, step, key) + 1; /* NONE gives 0 */
    uint32_t position = map_get(&matcher->positions, key, before);

    map_put(&matcher->counts, step, key, before);
    if (position != NONE)
        return position;
    map_put(&matcher->positions, key, before, matcher->position_count);
    return matcher->position_count++;
}

void step_matcher_put(struct step_matcher *matcher, uint32_t position, uint32_t step, uint32_t item)
{
    map_put(&matcher->items, position, step, item);
}

uint32_t step_matcher_get(const struct step_matcher *matcher, uint32_t position, uint32_t step)
{
    return map_get(&matcher->items, position, step);
}

void step_matcher_free(struct step_matcher *matcher)
{
    map_free(&matcher->counts);
    map_free(&matcher->positions);
    map_free(&matcher->items);
    matcher->position_count = 0;
}
