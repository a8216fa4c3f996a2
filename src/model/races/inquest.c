#include "model/races/inquest.h"

#include "base/number.h"
#include "model/simulate.h"

uint32_t traits_number(struct map *numbers, const uint32_t *traits, size_t count)
{
    uint32_t number = *traits;

    for (size_t i = 1; i < count; i++) {
        uint64_t prefix = (uint64_t)i << 32 | number;

        if ((number = map_get(numbers, prefix, traits[i])) == NONE &&
            map_put(numbers, prefix, traits[i], number = (uint32_t)numbers->count))
            return NONE;
    }
    return number;
}

uint32_t inquest_step(const struct inquest *inquest, uint32_t command)
{
    uint32_t step = inquest->homes[command];

    return step == NONE ? 0 : inquest->graph->steps.items[step].number;
}

static int homes_find(struct inquest *inquest)
{
    const struct graph *graph = inquest->graph;
    uint32_t *latest = indexes_new(graph->threads.count);

    if (!latest)
        return -1;
    array_each (command, &graph->commands) {
        if (command->step != NONE)
            latest[command->thread] = command->step;
        inquest->homes[array_index(&graph->commands, command)] = latest[command->thread];
    }
    free(latest);
    return 0;
}

static void deeds_locate(struct inquest *inquest)
{
    const struct graph *graph = inquest->graph;

    for (uint32_t deed = 0; deed < inquest->capture->deeds.count; deed++) {
        inquest->deeds[inquest->capture->deeds.items[deed].op] = deed;
        if (inquest_op(inquest, deed)->step != NONE)
            inquest->captured[inquest_op(inquest, deed)->step] = true;
    }
    array_each (command, &graph->commands) {
        uint32_t index = array_index(&graph->commands, command);

        if (command->kind != COMMAND_LAUNCH)
            continue;
        if (inquest->deeds[command->subject] != NONE)
            inquest->launches[inquest->deeds[command->subject]] = index;
        else
            inquest->foreign_ops += inquest_captured(inquest, index) &&
                                    graph->tasks.items[command->subject].kind != OP_DELAY;
    }
}

/* Workers count their own steps, and need not keep pace with each other. */
static void stints_find(struct inquest *inquest)
{
    const struct step *steps = inquest->trace->steps.items;

    for (uint32_t i = inquest->trace->steps.count; i--;)
        if (inquest->captured[i])
            inquest->stints[steps[i].thread].first = steps[i].number;
    inquest->races->steps = 1;
    for (uint32_t i = 0; i < inquest->trace->steps.count; i++) {
        struct stint *stint = &inquest->stints[steps[i].thread];

        if (inquest->captured[i]) {
            stint->last = steps[i].number;
            inquest->races->steps = MAX(inquest->races->steps, stint->last - stint->first + 1);
        }
    }
}

/* What COMMAND does, and in which kind of step, given its HOME. NONE when out of memory. */
static uint32_t action_number(const struct graph *graph, struct map *actions,
                              const struct command *command, uint32_t home)
{
    const struct step *step = home == NONE ? NULL : &graph->steps.items[home];
    const struct op *op =
        command->kind == COMMAND_LAUNCH ? &graph->trace->ops.items[command->subject] : NULL;
    const uint32_t traits[] = {
        command->kind,
        command->stream,
        op ? op->name : graph->trace->calls.items[command->call].name,
        op ? op->shape : NONE,
        step ? step->thread : NONE,
        step ? step->group : NONE,
    };

    return traits_number(actions, traits, LENGTH(traits));
}

static int roles_deal(struct inquest *inquest)
{
    const struct graph *graph = inquest->graph;
    struct map actions = {0}, turns = {0}, roles = {0};
    int rc = 0;

    for (uint32_t i = 0; !rc && i < graph->commands.count; i++) {
        const struct command *command = &graph->commands.items[i];
        bool waits = (command_syncs(command) || command->kind == COMMAND_STREAM_WAIT) &&
                     !(command->flags & (COMMAND_IMPLICIT | COMMAND_POLLED));

        if (!waits && command->kind != COMMAND_LAUNCH)
            continue;

        uint32_t home = inquest->homes[i], action = action_number(graph, &actions, command, home);
        uint32_t turn = map_get(&turns, action, home) + 1; /* NONE + 1 is 0 */
        uint32_t role = inquest->roles[i] = traits_number(&roles, (uint32_t[]){action, turn}, 2);

        if (action == NONE || role == NONE || map_put(&turns, action, home, turn) ||
            map_put(&inquest->cast, role, inquest_step(inquest, i), i))
            rc = -1;
    }
    inquest->role_count = roles.count;
    map_free(&actions);
    map_free(&turns);
    map_free(&roles);
    return rc;
}

/* The deed that stands in the step of that number as DEED does in its own, or NONE. */
static uint32_t deed_twin(const struct inquest *inquest, uint32_t deed, uint32_t step)
{
    uint32_t twin = map_get(&inquest->cast, inquest->roles[inquest->launches[deed]], step);

    return twin == NONE ? NONE : inquest->deeds[inquest->graph->commands.items[twin].subject];
}

/* What DEED does to the ranges for which TWIN has none with the same start and access. */
static uint8_t moved_access(const struct layout *layout, uint32_t deed, uint32_t twin)
{
    const struct touch *touches = layout->touches.items;
    uint32_t at = layout->first[twin], end = layout->first[twin + 1];
    uint8_t access = 0;

    for (uint32_t i = layout->first[deed]; i < layout->first[deed + 1]; i++) {
        while (at < end && touches[at].address < touches[i].address)
            at++;
        if (at == end || touches[at].address != touches[i].address ||
            touches[at].access != touches[i].access)
            access |= touches[i].access;
    }
    return access;
}

static void moves_find(struct inquest *inquest)
{
    for (uint32_t deed = 0; deed < inquest->capture->deeds.count; deed++) {
        uint32_t next =
            deed_twin(inquest, deed, inquest_step(inquest, inquest->launches[deed]) + 1);

        if (next != NONE) {
            inquest->moves[deed] |= moved_access(&inquest->layout, deed, next);
            inquest->moves[next] |= moved_access(&inquest->layout, next, deed);
        }
    }
}

static int64_t pace_ns(const struct races *races, const struct summary *summary)
{
    return races->per_step ? summary->step_ns : summary->span_ns;
}

int inquest_open(struct inquest *inquest, struct races *races, const struct model *model,
                 struct error *err)
{
    const struct trace *trace = model->trace;
    struct summary summary;

    *inquest = (struct inquest){
        .races = races,
        .model = model,
        .graph = model->graph,
        .trace = trace,
        .capture = trace->capture,
        .launches = indexes_new(trace->capture->deeds.count),
        .deeds = indexes_new(trace->ops.count),
        .captured = zeroed_new(trace->steps.count, sizeof *inquest->captured),
        .stints = zeroed_new(trace->threads.count, sizeof *inquest->stints),
        .homes = indexes_new(model->graph->commands.count),
        .moves = zeroed_new(trace->capture->deeds.count, sizeof *inquest->moves),
        .roles = indexes_new(model->graph->commands.count),
    };
    if (!inquest->launches || !inquest->deeds || !inquest->captured || !inquest->stints ||
        !inquest->homes || !inquest->moves || !inquest->roles || homes_find(inquest) ||
        roles_deal(inquest) || layout_make(&inquest->layout, model->graph) ||
        ranges_index(&races->ranges, &races->labels, trace))
        return error_memory(err);
    deeds_locate(inquest);
    stints_find(inquest);
    moves_find(inquest);
    if (!(inquest->precedence = precedence_new(model->graph, err)) ||
        !(inquest->run = simulate_graph(model, model->graph, err)) ||
        summary_of_run(&summary, inquest->run, model->graph, NULL, err))
        return -1;
    races->per_step = summary.steps > summary.workers;
    races->pace_ns = pace_ns(races, &summary);
    return 0;
}

void inquest_close(struct inquest *inquest)
{
    precedence_free(inquest->precedence);
    layout_free(&inquest->layout);
    run_free(inquest->run);
    free(inquest->launches);
    free(inquest->deeds);
    free(inquest->captured);
    free(inquest->stints);
    free(inquest->homes);
    free(inquest->moves);
    free(inquest->roles);
    map_free(&inquest->cast);
}

int inquest_twins(const struct inquest *inquest, struct twins pair, twins_array *twins)
{
    uint32_t lag = inquest_step(inquest, pair.second) - inquest_step(inquest, pair.first);

    for (uint32_t step = 0; step <= inquest->trace->steps.count; step++) {
        struct twins found = {
            map_get(&inquest->cast, inquest->roles[pair.first], step),
            map_get(&inquest->cast, inquest->roles[pair.second], step + lag),
        };

        if (found.second != NONE && found.first <= found.second && array_push(twins, found))
            return -1;
    }
    return 0;
}

uint32_t inquest_label(const struct inquest *inquest, uint32_t call)
{
    const struct trace *trace = inquest->trace;
    uint32_t holders[RANGE_DEPTH];

    if (!races_ranges(inquest->races, call, holders))
        return 0;
    return label_add(&inquest->races->labels,
                     trace_name(trace, trace->annotations.items[*holders].name), true);
}

int inquest_cost(const struct inquest *inquest, const struct graph *graph, int64_t *cost_ns,
                 struct error *err)
{
    struct run *run = graph_check(graph, err) ? NULL : simulate_graph(inquest->model, graph, err);
    struct summary summary;
    int rc = run ? summary_of_run(&summary, run, graph, NULL, err) : -1;

    if (!rc)
        *cost_ns = pace_ns(inquest->races, &summary) - inquest->races->pace_ns;
    run_free(run);
    return rc;
}

static struct stint stint_of(const struct inquest *inquest, uint32_t command)
{
    uint32_t home = inquest->homes[command];

    return home == NONE ? (struct stint){0}
                        : inquest->stints[inquest->trace->steps.items[home].thread];
}

/* Workers with nothing to order them are taken to share no buffers. */
static bool moves_may_clash(const struct inquest *inquest, uint32_t first, uint32_t second)
{
    const struct step *steps = inquest->trace->steps.items;
    uint8_t a = inquest->moves[first], b = inquest->moves[second];

    if (!a || !b || (a | b) == ACCESS_READ)
        return false;
    return steps[inquest->homes[inquest->launches[first]]].thread ==
               steps[inquest->homes[inquest->launches[second]]].thread ||
           precedence_holds(inquest->precedence, first, second);
}

bool inquest_may_meet_later(const struct inquest *inquest, uint32_t first, uint32_t second)
{
    uint32_t earlier = inquest->launches[first], launch = inquest->launches[second];
    struct stint stint = stint_of(inquest, launch);
    struct conflict conflict;

    if (inquest_step(inquest, earlier) != stint_of(inquest, earlier).first ||
        inquest_step(inquest, launch) != stint.last)
        return false;
    for (uint32_t step = stint.first; step < stint.last; step++) {
        uint32_t twin = deed_twin(inquest, second, step);

        if (twin != NONE && conflict_between(&conflict, &inquest->layout, first, twin))
            return !conflict_between(&conflict, &inquest->layout, first, second);
    }
    return moves_may_clash(inquest, first, second) &&
           !conflict_between(&conflict, &inquest->layout, first, second);
}
