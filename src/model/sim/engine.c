#include "model/sim/engine.h"

#include <inttypes.h>

#include "base/number.h"

static int hosts_init(struct engine *engine)
{
    const struct graph *graph = engine->graph;
    uint32_t *members = indexes_new(graph->processes.count); /* one thread of each */

    engine->hosts = zeroed_new(graph->threads.count, sizeof *engine->hosts);
    engine->locks_ns = zeroed_new(graph->processes.count, sizeof *engine->locks_ns);
    if (!members || !engine->hosts || !engine->locks_ns) {
        free(members);
        return -1;
    }
    for (uint32_t i = 0; i < graph->threads.count; i++) {
        uint32_t *member = &members[graph->threads.items[i].process];
        struct host *host = &engine->hosts[i];

        *host = (struct host){
            .command = engine->order.first[i], .graph = NONE, .sleepers = NONE, .sibling = i};
        if (host->command == NONE)
            continue;
        if (*member != NONE) {
            host->sibling = engine->hosts[*member].sibling;
            engine->hosts[*member].sibling = i;
        }
        *member = i;
        agenda_set(&engine->agenda, host_timer(engine, i), 0);
    }
    /* The recorded costs hold the contention between recorded threads. */
    for (uint32_t i = 0; i < graph->threads.count; i++) {
        uint32_t process = graph->threads.items[i].process;

        engine->hosts[i].contends = process < graph->trace->processes.count &&
                                    members[process] != NONE &&
                                    members[process] >= engine->model->graph->threads.count;
        engine->reliance.crowded |= engine->hosts[i].contends;
    }
    array_each (device, &graph->devices) {
        uint32_t first = members[device->process], thread = first;

        if (first == NONE || !engine->cards.cards[device->gpu].crowded)
            continue;
        do
            engine->hosts[thread].crowded = engine->reliance.crowded = true;
        while ((thread = engine->hosts[thread].sibling) != first);
    }
    free(members);
    return 0;
}

static int lanes_init(struct engine *engine)
{
    const struct graph *graph = engine->graph;
    const struct queues *layout = &engine->layout;

    engine->runnable = NONE;
    engine->lanes = zeroed_new(graph->streams.count, sizeof *engine->lanes);
    engine->used_lanes = indexes_new(graph->devices.count);
    engine->lane_links = zeroed_new(graph->commands.count, sizeof(uint32_t));
    engine->queue_links = zeroed_new(layout->count ? graph->commands.count : 0, sizeof(uint32_t));
    engine->graphs = zeroed_new(graph->commands.count, sizeof(uint32_t));
    engine->queues = zeroed_new(layout->count, sizeof *engine->queues);
    engine->events = zeroed_new(graph->event_count, sizeof *engine->events);
    engine->busy_lanes = zeroed_new(engine->cards.card_count, sizeof *engine->busy_lanes);
    if (!engine->lanes || !engine->used_lanes || !engine->lane_links || !engine->queue_links ||
        !engine->graphs || !engine->queues || !engine->events || !engine->busy_lanes)
        return -1;
    for (uint32_t i = 0; i < layout->count; i++)
        engine->queues[i] = (struct queue){{NONE, NONE}, LONG_AGO_NS};
    for (uint32_t i = 0; i < graph->streams.count; i++) {
        uint32_t device = graph->streams.items[i].device;
        uint32_t card = graph->devices.items[device].gpu;

        engine->lanes[i] = (struct lane){
            .job.context = engine->cards.context_of[device],
            .commands = {NONE, NONE},
            .end_ns = LONG_AGO_NS,
            .event_ns = LONG_AGO_NS,
            .sleepers = NONE,
            .device = device,
            .card = card,
            .queue = layout->of_stream[i],
            .queue_depth = engine->cards.cards[card].fit->queue_depth,
        };
    }
    return 0;
}

/* Where workers were copied, the nth copies of a collective's ops meet. */
static int meetings_init(struct engine *engine)
{
    const struct graph *graph = engine->graph;
    const struct trace *trace = graph->trace;

    if (!trace->collectives.count)
        return 0;

    uint32_t *copies = zeroed_new(trace->ops.count, sizeof *copies);
    struct map known = {0};
    int rc = -1;

    engine->meeting_of = indexes_new(graph->tasks.count);
    if (!copies || !engine->meeting_of)
        goto done;
    for (uint32_t i = 0; i < graph->tasks.count; i++) {
        uint32_t op = graph->tasks.items[i].op;

        if (op == NONE || !(engine->model->fit->ops[op].flags & TRAIT_COLLECTIVE))
            continue;

        uint32_t collective = trace->ops.items[op].collective, copy = copies[op]++;
        uint32_t meeting = map_get(&known, collective, copy);

        if (meeting == NONE) {
            meeting = engine->meetings.count;
            if (array_push(&engine->meetings, (struct meeting){.lanes = NONE}) ||
                map_put(&known, collective, copy, meeting))
                goto done;
        }
        engine->meetings.items[meeting].absent++;
        engine->meeting_of[i] = meeting;
    }
    rc = 0;
done:
    map_free(&known);
    free(copies);
    return rc;
}

/* How long an idle process keeps its turn is not measured, and each gap that is longer costs added
 * processes a switch. */
static void turns_assume(struct engine *engine)
{
    for (uint32_t i = 0; i < engine->cards.card_count; i++) {
        struct card *card = &engine->cards.cards[i];

        engine->reliance.turns |= card->crowded;
        if (card->crowded)
            card->idle_turn_ns =
                (int64_t)((double)card->idle_turn_ns / engine->assumptions.guessed);
    }
}

static int engine_init(struct engine *engine, struct error *err)
{
    const struct graph *graph = engine->graph;

    engine->run = run_new(graph, err);
    if (!engine->run || issue_order_build(&engine->order, graph, err))
        return -1;
    if (queues_find(&engine->layout, engine->model, graph) ||
        cards_init(&engine->cards, engine->model, graph) ||
        agenda_init(&engine->agenda, (size_t)host_timer(engine, 0) + graph->threads.count) ||
        lanes_init(engine) || hosts_init(engine) || meetings_init(engine))
        return error_memory(err);
    turns_assume(engine);
    return 0;
}

static void engine_free(struct engine *engine)
{
    run_free(engine->run);
    agenda_free(&engine->agenda);
    issue_order_free(&engine->order);
    free(engine->hosts);
    free(engine->locks_ns);
    queues_free(&engine->layout);
    free(engine->lanes);
    free(engine->used_lanes);
    free(engine->lane_links);
    free(engine->queue_links);
    free(engine->graphs);
    free(engine->queues);
    free(engine->events);
    cards_free(&engine->cards);
    free(engine->busy_lanes);
    array_free(&engine->meetings);
    free(engine->meeting_of);
}

/* All other waits are for what was issued earlier, so only a collective can close a cycle. */
static int deadlock_report(const struct engine *engine, struct error *err)
{
    const struct graph *graph = engine->graph;

    array_each (meeting, &engine->meetings) {
        if (!meeting->absent || meeting->lanes == NONE)
            continue;

        const struct lane *lane = &engine->lanes[meeting->lanes];
        const struct command *command = &graph->commands.items[lane->commands.first];
        const struct op *op = &graph->trace->ops.items[graph->tasks.items[command->subject].op];
        const struct process *process =
            &graph->processes.items[graph->devices.items[lane->device].process];

        return error_set(err, STATUS_INPUT,
                         "this schedule deadlocks: %.200s on stream %" PRId64 " of process %" PRId64
                         " waits for a peer that is held up behind it",
                         trace_name(graph->trace, op->name),
                         graph->streams.items[command->stream].id, process->pid);
    }
    return error_set(err, STATUS_INPUT, "this schedule deadlocks: its waits form a cycle");
}

static int engine_loop(struct engine *engine, struct error *err)
{
    uint32_t first_lane = lane_timer(engine, 0), first_host = host_timer(engine, 0);

    while (engine->agenda.count) {
        struct appointment next = agenda_first(&engine->agenda);

        if (next.time_ns > TRACE_TIME_LIMIT_NS)
            return error_set(err, STATUS_INPUT, "this schedule would run for over three years");
        engine->now_ns = next.time_ns;
        if (next.timer >= first_lane) /* a card's timer is moved instead */
            agenda_set(&engine->agenda, next.timer, NEVER);
        if (next.timer < first_lane)
            card_run(engine, next.timer);
        else if (next.timer < first_host)
            lane_submit(engine, next.timer - first_lane);
        else
            host_run(engine, next.timer - first_host);
        lanes_run(engine);
    }

    bool ended = engine->tasks_done == engine->graph->tasks.count;

    for (uint32_t i = 0; i < engine->graph->threads.count; i++)
        ended &= engine->hosts[i].command == NONE;
    return ended ? 0 : deadlock_report(engine, err);
}

struct run *engine_run(const struct model *model, const struct graph *graph,
                       const struct assumptions *assumptions, struct reliance *reliance,
                       struct course *courses, struct error *err)
{
    struct engine engine = {
        .model = model, .graph = graph, .assumptions = *assumptions, .courses = courses};
    struct run *run = NULL;

    if (!engine_init(&engine, err) && !engine_loop(&engine, err)) {
        run = engine.run;
        engine.run = NULL;
        if (reliance)
            *reliance = engine.reliance;
    }
    engine_free(&engine);
    return run;
}

int engine_calibrate(struct model *model, int64_t *end_ns, struct error *err)
{
    struct engine engine = {.model = model,
                            .graph = model->graph,
                            .assumptions = ASSUMPTIONS_BEST,
                            .learning = model->fit->ops};
    int rc = engine_init(&engine, err) || engine_loop(&engine, err) ? -1 : 0;

    *end_ns = LONG_AGO_NS;
    for (uint32_t i = 0; !rc && i < model->graph->streams.count; i++)
        *end_ns = MAX(*end_ns, engine.lanes[i].end_ns + model->graph->origin_ns);
    engine_free(&engine);
    return rc;
}
