#include "model/analysis/races/race_check.h"

#include "base/number.h"
#include "model/sim/simulate.h"

uint32_t tuple_number(struct map *numbers, const uint32_t *fields, size_t count)
{
    uint32_t number = *fields;

    for (size_t i = 1; i < count; i++) {
        uint64_t prefix = (uint64_t)i << 32 | number;

        if ((number = map_get(numbers, prefix, fields[i])) == NONE)
            map_put(numbers, prefix, fields[i], number = (uint32_t)numbers->count);
    }
    return number;
}

uint32_t step_number_of(const struct race_check *check, uint32_t command)
{
    uint32_t step = check->home_steps[command];

    return step == NONE ? 0 : check->graph->steps.items[step].number;
}

static void home_steps_find(struct race_check *check)
{
    const struct graph *graph = check->graph;
    uint32_t *latest = indexes_new(graph->threads.count);

    array_each (command, &graph->commands) {
        if (command->step != NONE)
            latest[command->thread] = command->step;
        check->home_steps[array_index(&graph->commands, command)] = latest[command->thread];
    }
    free(latest);
}

static void captured_ops_locate(struct race_check *check)
{
    const struct graph *graph = check->graph;

    for (uint32_t captured = 0; captured < check->capture->captured_ops.count; captured++) {
        check->captured_of[check->capture->captured_ops.items[captured].op] = captured;
        if (op_of(check, captured)->step != NONE)
            check->captured[op_of(check, captured)->step] = true;
    }
    array_each (command, &graph->commands) {
        uint32_t index = array_index(&graph->commands, command);

        if (command->kind != COMMAND_LAUNCH)
            continue;
        if (check->captured_of[command_op(graph, command)] != NONE)
            check->launches[check->captured_of[command_op(graph, command)]] = index;
        else
            check->uncaptured_ops += in_captured_step(check, index) &&
                                     graph->tasks.items[command->operand].kind != OP_DELAY;
    }
}

/* Workers count their own steps, and need not keep pace with each other. */
static void captured_steps_find(struct race_check *check)
{
    const struct step *steps = check->trace->steps.items;

    for (uint32_t i = check->trace->steps.count; i--;)
        if (check->captured[i])
            check->captured_steps[steps[i].thread].first = steps[i].number;
    check->races->steps = 1;
    for (uint32_t i = 0; i < check->trace->steps.count; i++) {
        struct step_range *range = &check->captured_steps[steps[i].thread];

        if (check->captured[i]) {
            range->last = steps[i].number;
            check->races->steps = MAX(check->races->steps, range->last - range->first + 1);
        }
    }
}

/* What makes launches, or waits, alike in the steps of one worker and group. */
static uint64_t command_key(const struct graph *graph, const struct command *command, uint32_t home)
{
    const struct trace *trace = graph->trace;
    uint64_t key = command->kind == COMMAND_LAUNCH
                       ? step_match_op_key(trace, &trace->ops.items[command_op(graph, command)])
                       : step_match_refine(trace->calls.items[command->call].name, command->kind);

    key = step_match_refine(key, command->stream);
    if (home == NONE)
        return key;
    key = step_match_refine(key, graph->steps.items[home].thread);
    return step_match_refine(key, graph->steps.items[home].group);
}

static void positions_assign(struct race_check *check)
{
    const struct graph *graph = check->graph;

    for (uint32_t i = 0; i < graph->commands.count; i++) {
        const struct command *command = &graph->commands.items[i];
        bool waits = (command_syncs(command) || command->kind == COMMAND_STREAM_WAIT) &&
                     !(command->flags & (COMMAND_IMPLICIT | COMMAND_POLLED)) &&
                     !(check->trace->calls.items[command->call].flags & CALL_IMPLIED);

        if (!waits && command->kind != COMMAND_LAUNCH)
            continue;

        uint32_t home = check->home_steps[i];

        check->positions[i] =
            step_matcher_next(&check->matcher, home, command_key(graph, command, home));
        step_matcher_put(&check->matcher, check->positions[i], step_number_of(check, i), i);
    }
}

uint32_t step_match_of(const struct race_check *check, uint32_t captured, uint32_t step)
{
    uint32_t match =
        step_matcher_get(&check->matcher, check->positions[check->launches[captured]], step);

    return match == NONE
               ? NONE
               : check->captured_of[command_op(check->graph, &check->graph->commands.items[match])];
}

/* What CAPTURED does to the ranges for which MATCH has none with the same start and access. */
static uint8_t moved_access(const struct footprint_table *footprints, uint32_t captured,
                            uint32_t match)
{
    const struct mem_access *accesses = footprints->accesses.items;
    uint32_t at = footprints->first[match], end = footprints->first[match + 1];
    uint8_t access = 0;

    for (uint32_t i = footprints->first[captured]; i < footprints->first[captured + 1]; i++) {
        while (at < end && accesses[at].address < accesses[i].address)
            at++;
        if (at == end || accesses[at].address != accesses[i].address ||
            accesses[at].access != accesses[i].access)
            access |= accesses[i].access;
    }
    return access;
}

static void moving_buffers_find(struct race_check *check)
{
    for (uint32_t captured = 0; captured < check->capture->captured_ops.count; captured++) {
        uint32_t next =
            step_match_of(check, captured, step_number_of(check, check->launches[captured]) + 1);

        if (next != NONE) {
            check->moving_access[captured] |= moved_access(&check->footprints, captured, next);
            check->moving_access[next] |= moved_access(&check->footprints, next, captured);
        }
    }
}

static int64_t pace_ns(const struct races *races, const struct summary *summary)
{
    return races->per_step ? summary->step_ns : summary->span_ns;
}

/* CAPTURED has a home step. */
static uint32_t worker_of(const struct race_check *check, uint32_t captured)
{
    return check->trace->steps.items[check->home_steps[check->launches[captured]]].thread;
}

int race_check_init(struct race_check *check, struct races *races, const struct model *model,
                    struct error *err)
{
    const struct trace *trace = model->trace;
    struct summary summary;

    *check = (struct race_check){
        .races = races,
        .model = model,
        .graph = model->graph,
        .trace = trace,
        .capture = trace->capture,
        .launches = indexes_new(trace->capture->captured_ops.count),
        .captured_of = indexes_new(trace->ops.count),
        .captured = zeroed_new(trace->steps.count, sizeof *check->captured),
        .captured_steps = zeroed_new(trace->threads.count, sizeof *check->captured_steps),
        .home_steps = indexes_new(model->graph->commands.count),
        .moving_access =
            zeroed_new(trace->capture->captured_ops.count, sizeof *check->moving_access),
        .races_host = zeroed_new(trace->capture->captured_ops.count, sizeof *check->races_host),
        .positions = indexes_new(model->graph->commands.count),
    };
    home_steps_find(check);
    positions_assign(check);
    footprint_table_build(&check->footprints, model->graph);
    ranges_index(&races->ranges, &races->labels, trace);
    captured_ops_locate(check);
    captured_steps_find(check);
    moving_buffers_find(check);
    check->order = happens_before_new(model->graph);
    check->chains = chain_footprints_build(&check->footprints, check->order);
    for (uint32_t i = 0; i < trace->capture->captured_ops.count; i++)
        if (check->moving_access[i])
            map_put(&check->moving_chains, happens_before_chain(check->order, i),
                    worker_of(check, i), 0);
    if (!(check->run = simulate_graph(model, model->graph, err)) ||
        summary_of_run(&summary, check->run, model->graph, NULL, err))
        return -1;
    races->per_step = summary.steps > summary.workers;
    races->pace_ns = pace_ns(races, &summary);
    return 0;
}

void race_check_free(struct race_check *check)
{
    happens_before_free(check->order);
    chain_footprints_free(&check->chains);
    footprint_table_free(&check->footprints);
    run_free(check->run);
    free(check->launches);
    free(check->captured_of);
    free(check->captured);
    free(check->captured_steps);
    free(check->home_steps);
    free(check->moving_access);
    map_free(&check->moving_chains);
    free(check->races_host);
    free(check->positions);
    step_matcher_free(&check->matcher);
}

void repeats_find(const struct race_check *check, struct launch_pair pair,
                  launch_pair_array *repeats)
{
    uint32_t lag = step_number_of(check, pair.second) - step_number_of(check, pair.first);

    for (uint32_t step = 0; step <= check->trace->steps.count; step++) {
        struct launch_pair found = {
            step_matcher_get(&check->matcher, check->positions[pair.first], step),
            step_matcher_get(&check->matcher, check->positions[pair.second], step + lag),
        };

        if (found.second != NONE && found.first <= found.second)
            array_push(repeats, found);
    }
}

uint32_t range_label_of(const struct race_check *check, uint32_t call)
{
    const struct trace *trace = check->trace;
    uint32_t enclosing[RANGE_DEPTH];

    if (!ranges_around(&check->races->ranges, call, enclosing))
        return 0;
    return label_add(&check->races->labels,
                     trace_name(trace, trace->annotations.items[*enclosing].name), true);
}

int change_cost(const struct race_check *check, const struct graph *graph, int64_t *cost_ns,
                struct error *err)
{
    struct run *run = graph_check(graph, err) ? NULL : simulate_graph(check->model, graph, err);
    struct summary summary;
    int rc = run ? summary_of_run(&summary, run, graph, NULL, err) : -1;

    if (!rc)
        *cost_ns = pace_ns(check->races, &summary) - check->races->pace_ns;
    run_free(run);
    return rc;
}

struct step_range captured_steps_of(const struct race_check *check, uint32_t command)
{
    uint32_t home = check->home_steps[command];

    return home == NONE ? (struct step_range){0}
                        : check->captured_steps[check->trace->steps.items[home].thread];
}

/* Workers with nothing to order them are taken to share no buffers. */
static bool moving_buffers_may_conflict(const struct race_check *check, uint32_t first,
                                        uint32_t second)
{
    uint8_t a = check->moving_access[first], b = check->moving_access[second];

    if (!a || !b || (a | b) == ACCESS_READ)
        return false;
    return worker_of(check, first) == worker_of(check, second) ||
           happens_before(check->order, first, second);
}

bool may_conflict_later(const struct race_check *check, uint32_t first, uint32_t second)
{
    uint32_t earlier = check->launches[first], launch = check->launches[second];
    struct step_range steps = captured_steps_of(check, launch);
    struct conflict conflict;

    if (step_number_of(check, earlier) != captured_steps_of(check, earlier).first ||
        step_number_of(check, launch) != steps.last)
        return false;
    for (uint32_t step = steps.first; step < steps.last; step++) {
        uint32_t match = step_match_of(check, second, step);

        if (match != NONE && conflict_between(&conflict, &check->footprints, first, match))
            return !conflict_between(&conflict, &check->footprints, first, second);
    }
    return moving_buffers_may_conflict(check, first, second) &&
           !conflict_between(&conflict, &check->footprints, first, second);
}

/* Fails only if no op of CHAIN that is concurrent with SECOND conflicts with it, now or later. */
static bool chain_may_race(const void *context, uint32_t chain, uint32_t second)
{
    const struct race_check *check = context;
    struct step_range steps = captured_steps_of(check, check->launches[second]);

    if (chain_may_conflict(&check->chains, chain, second))
        return true;
    if (step_number_of(check, check->launches[second]) != steps.last)
        return false;
    for (uint32_t step = steps.first; step < steps.last; step++) {
        uint32_t match = step_match_of(check, second, step);

        if (match != NONE && chain_may_conflict(&check->chains, chain, match))
            return true;
    }
    return check->moving_access[second] &&
           map_get(&check->moving_chains, chain, worker_of(check, second)) != NONE;
}

void race_candidates_find(const struct race_check *check, uint32_t second, index_array *candidates)
{
    happens_before_concurrent(check->order, second, chain_may_race, check, candidates);
}
