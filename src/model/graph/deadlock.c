/* Kahn's topological sort: what it never reaches lies on a cycle or behind one.
 *
 * The host and the GPU block separately, so each node of the dependency graph is split in two: its
 * thread issues it, and later it takes effect. Observed edges count too, as the recorded order of
 * issue is one that a run may have. */
#include "model/graph/deadlock.h"

#include <inttypes.h>

#include "base/number.h"
#include "model/graph/dependencies.h"

struct sort_arc {
    uint32_t to, next;
};

struct topological_sort {
    uint32_t *first_arc; /* for each vertex, the list of arcs that leave it */
    uint32_t *unmet;     /* for each vertex, the arcs into it that have not been passed */
    ARRAY(struct sort_arc) arcs;
};

static uint32_t issue_of(uint32_t node)
{
    return 2 * node;
}

static uint32_t effect_of(uint32_t node)
{
    return 2 * node + 1;
}

/* A member of a collective is complete only once its barrier has been passed. */
static uint32_t completion_of(const struct dep_graph *deps, uint32_t command)
{
    dep_each (edge, deps, command)
        if (edge->kind == DEP_COLLECTIVE)
            return effect_of(edge->from);
    return effect_of(command);
}

static void arc_add(struct topological_sort *sort, uint32_t from, uint32_t to)
{
    array_push(&sort->arcs, (struct sort_arc){to, sort->first_arc[from]});
    sort->first_arc[from] = sort->arcs.count - 1;
    sort->unmet[to]++;
}

static void arcs_add(struct topological_sort *sort, const struct graph *graph,
                     const struct dep_graph *deps)
{
    const struct command *commands = graph->commands.items;
    uint32_t *returned = indexes_new(graph->threads.count); /* from each thread's latest command */

    for (uint32_t i = 0; i < graph->commands.count; i++) {
        if (returned[commands[i].thread] != NONE)
            arc_add(sort, returned[commands[i].thread], issue_of(i));
        returned[commands[i].thread] = command_syncs(&commands[i]) ? effect_of(i) : issue_of(i);
        arc_add(sort, issue_of(i), effect_of(i));
        dep_each (edge, deps, i) {
            if (edge->kind == DEP_COLLECTIVE)
                continue;
            arc_add(sort, completion_of(deps, edge->from), effect_of(i));
            if (dep_orders_threads(graph, edge, i))
                arc_add(sort, issue_of(edge->from), issue_of(i));
        }
    }
    for (uint32_t barrier = graph->commands.count; barrier < deps->node_count; barrier++)
        dep_each (member, deps, barrier)
            arc_add(sort, effect_of(member->from), effect_of(barrier));
    free(returned);
}

static void sort_run(struct topological_sort *sort, uint32_t vertex_count)
{
    const struct sort_arc *arcs = sort->arcs.items;
    index_array ready = {0};

    for (uint32_t i = 0; i < vertex_count; i++)
        if (!sort->unmet[i])
            array_push(&ready, i);
    while (ready.count)
        for (uint32_t i = sort->first_arc[ready.items[--ready.count]]; i != NONE; i = arcs[i].next)
            if (!--sort->unmet[arcs[i].to])
                array_push(&ready, arcs[i].to);
    array_free(&ready);
}

/* The first launch of a collective that starts and never ends, or NONE. */
static uint32_t stuck_launch_find(const struct graph *graph)
{
    struct dep_graph deps = dep_graph_build(graph);
    uint32_t vertex_count = 2 * deps.node_count, stuck = NONE;
    struct topological_sort sort = {.first_arc = indexes_new(vertex_count),
                                    .unmet = zeroed_new(vertex_count, sizeof *sort.unmet)};

    array_reserve(&sort.arcs, vertex_count);
    arcs_add(&sort, graph, &deps);
    sort_run(&sort, vertex_count);
    for (uint32_t barrier = graph->commands.count; barrier < deps.node_count; barrier++)
        dep_each (member, &deps, barrier)
            if (sort.unmet[completion_of(&deps, member->from)] &&
                !sort.unmet[effect_of(member->from)])
                stuck = MIN(stuck, member->from);
    free(sort.first_arc);
    free(sort.unmet);
    array_free(&sort.arcs);
    dep_graph_free(&deps);
    return stuck;
}

int deadlock_check(const struct graph *changed, const struct graph *recorded,
                   struct warnings *warnings, struct error *err)
{
    const struct trace *trace = changed->trace;
    uint32_t stuck = trace->collectives.count ? stuck_launch_find(changed) : NONE;

    if (stuck == NONE)
        return 0;
    if (stuck_launch_find(recorded) != NONE) {
        warnings_add(warnings,
                     "the ranks' collectives do not line up even as recorded, so nothing checks "
                     "that the changed streams cannot deadlock");
        return 0;
    }

    const struct command *launch = &changed->commands.items[stuck];
    const struct op *op = &trace->ops.items[command_op(changed, launch)];
    const struct collective *collective = &trace->collectives.items[op->collective];

    return error_set_kind(
        err, STATUS_INPUT, ERROR_DEADLOCK,
        "the change would deadlock: collective %" PRId64 " of '%.200s', recorded on "
        "stream %" PRId64 " of process %" PRId64 ", would wait for a rank whose part "
        "is queued behind another collective; keep their streams apart",
        collective->sequence, trace_name(trace, collective->group),
        trace->streams.items[op->stream].id,
        changed->processes.items[changed->threads.items[launch->thread].process].pid);
}
