/* The engine's lanes: from the issue of a command to the end of its op. */
#include "base/number.h"
#include "model/sim/engine.h"

static void chain_append(struct chain *chain, uint32_t *links, uint32_t command)
{
    links[command] = NONE;
    if (chain->first == NONE)
        chain->first = command;
    else
        links[chain->last] = command;
    chain->last = command;
}

static uint32_t graph_of(const struct engine *engine, uint32_t command)
{
    return engine->graphs[command] - 1;
}

static const struct task *lane_task(const struct engine *engine, const struct lane *lane)
{
    const struct graph *graph = engine->graph;

    return &graph->tasks.items[graph->commands.items[lane->commands.first].subject];
}

static void lane_wake(struct engine *engine, uint32_t index)
{
    struct lane *lane = &engine->lanes[index];

    lane->state = LANE_RUNNABLE;
    lane->following = engine->runnable;
    engine->runnable = index;
}

static bool takes_queue(const struct engine *engine, const struct lane *lane, uint32_t command)
{
    return lane->queue != NONE && graph_of(engine, command) == NONE &&
           command_queues(engine->graph, &engine->graph->commands.items[command]);
}

void lane_append(struct engine *engine, uint32_t index, uint32_t graph)
{
    const struct command *command = &engine->graph->commands.items[index];
    struct lane *lane = &engine->lanes[command->stream];

    if (graph != NONE) /* pages that are never written take no memory */
        engine->graphs[index] = graph + 1;
    chain_append(&lane->commands, engine->lane_links, index);
    if (!lane->listed) {
        lane->listed = true;
        lane->sibling = engine->used_lanes[lane->device];
        engine->used_lanes[lane->device] = command->stream;
    }
    lane->issued++;
    lane->calls_issued += command_takes_place(command);
    if (command->kind == COMMAND_RECORD)
        engine->events[command->subject] =
            (struct event){NEVER, command->stream, lane->issued, NONE};
    if (takes_queue(engine, lane, index))
        chain_append(&engine->queues[lane->queue].commands, engine->queue_links, index);
    if (lane->state == LANE_EMPTY)
        lane_wake(engine, command->stream);
}

static void lane_pop(struct engine *engine, struct lane *lane)
{
    lane->commands.first = engine->lane_links[lane->commands.first];
    lane->done++;
    if (lane->sleepers != NONE)
        hosts_wake(engine, &lane->sleepers);
}

/* Takes LANE's first command, which waits for nothing else, out of its hardware queue. False if
 * another is ahead of it there. */
static bool queue_pass(struct engine *engine, struct lane *lane)
{
    uint32_t command = lane->commands.first;

    if (!takes_queue(engine, lane, command))
        return true;

    struct queue *queue = &engine->queues[lane->queue];

    if (queue->commands.first != command) {
        lane->state = LANE_QUEUED;
        return false;
    }
    lane->event_ns = MAX(lane->event_ns, queue->passed_ns);
    queue->passed_ns = MAX(lane->event_ns, lane->end_ns);
    queue->commands.first = engine->queue_links[command];
    if (queue->commands.first != NONE) {
        uint32_t next = engine->graph->commands.items[queue->commands.first].stream;

        if (engine->lanes[next].state == LANE_QUEUED)
            lane_wake(engine, next);
    }
    return true;
}

static void event_happen(struct engine *engine, struct event *event, int64_t time_ns)
{
    event->time_ns = time_ns;
    while (event->waiters != NONE) {
        uint32_t waiter = event->waiters;

        event->waiters = engine->lanes[waiter].following;
        lane_wake(engine, waiter);
    }
}

static int64_t ready_find(const struct lane *lane, const struct interval *call,
                          const int64_t latencies_ns[LATENCIES])
{
    int64_t ready_ns = MAX(call->start_ns, call->end_ns + latencies_ns[LATENCY_LAUNCH]);

    ready_ns = MAX(ready_ns, lane->end_ns + latencies_ns[LATENCY_STREAM]);
    if (lane->event_ns > lane->end_ns)
        ready_ns = MAX(ready_ns, lane->event_ns + latencies_ns[LATENCY_EVENT]);
    return ready_ns;
}

/* Sets the time at which the op of LANE's first command is ready. */
static void launch_prepare(struct engine *engine, uint32_t index)
{
    struct lane *lane = &engine->lanes[index];
    const struct task *task = lane_task(engine, lane);
    uint32_t graph = graph_of(engine, lane->commands.first);
    const struct interval *call =
        &engine->run->commands[graph == NONE ? lane->commands.first : graph];
    int64_t latencies_ns[LATENCIES];
    uint32_t op = task_latencies(engine, task, lane, graph != NONE, latencies_ns);

    lane->ready_ns = MAX(ready_find(lane, call, latencies_ns), engine->now_ns);
    if (engine->courses) {
        const int64_t *typical_ns = engine->cards.cards[lane->card].fit->latencies_ns;
        int64_t late_ns = lane->ready_ns - MAX(ready_find(lane, call, typical_ns), engine->now_ns);
        /* A real GPU makes the op wait for its turn by itself. */
        bool stalled =
            late_ns > STALL_NS && !(op != NONE && engine->model->fit->ops[op].flags & TRAIT_TURN);

        engine->courses[array_index(&engine->graph->tasks, task)] = (struct course){
            .duration_ns = task->duration_ns,
            .gap_ns = latencies_ns[LATENCY_STREAM] > STALL_NS ? typical_ns[LATENCY_STREAM]
                                                              : latencies_ns[LATENCY_STREAM],
            .stall_ns = stalled ? late_ns : 0,
        };
    }
    lane->state = LANE_BUSY;
    engine->busy_lanes[lane->card]++;
    agenda_set(&engine->agenda, lane_timer(engine, index), lane->ready_ns);
}

static void lane_run(struct engine *engine, uint32_t index)
{
    struct lane *lane = &engine->lanes[index];

    for (; lane->commands.first != NONE; lane_pop(engine, lane)) {
        const struct command *command = &engine->graph->commands.items[lane->commands.first];

        if (command->kind == COMMAND_LAUNCH) {
            if (queue_pass(engine, lane))
                launch_prepare(engine, index);
            return;
        }

        struct event *event = &engine->events[command->subject];

        if (command->kind == COMMAND_RECORD) {
            event_happen(engine, event, MAX(lane->end_ns, lane->event_ns));
            continue;
        }
        if (event->time_ns == NEVER) {
            lane->state = LANE_WAITING;
            lane->following = event->waiters;
            event->waiters = index;
            return;
        }
        lane->event_ns = MAX(lane->event_ns, event->time_ns);
        if (!queue_pass(engine, lane))
            return;
    }
    lane->state = LANE_EMPTY;
}

void lanes_run(struct engine *engine)
{
    while (engine->runnable != NONE) {
        uint32_t index = engine->runnable;

        engine->runnable = engine->lanes[index].following;
        lane_run(engine, index);
    }
}

static void card_schedule(struct engine *engine, uint32_t card)
{
    agenda_set(&engine->agenda, card, cards_review(&engine->cards, card, engine->now_ns));
}

/* A collective's ops all wait for the last to start, and then each takes its own time. */
static void meeting_join(struct engine *engine, struct lane *lane)
{
    uint32_t task = engine->graph->commands.items[lane->commands.first].subject;
    struct meeting *meeting = &engine->meetings.items[engine->meeting_of[task]];

    lane->following = meeting->lanes;
    meeting->lanes = (uint32_t)(lane - engine->lanes);
    if (--meeting->absent)
        return;
    for (uint32_t i = meeting->lanes; i != NONE; i = engine->lanes[i].following) {
        struct job *job = &engine->lanes[i].job;

        pool_close(cards_pool_of(&engine->cards, job), job,
                   engine->learning ? ENDING_DEADLINE : ENDING_NATURAL, job->alone_ns,
                   engine->now_ns);
        card_schedule(engine, engine->lanes[i].card);
    }
}

/* Follows every change to CARD. */
static void card_settle(struct engine *engine, uint32_t card)
{
    if (engine->meeting_of)
        for (struct job *job; (job = cards_take_opened(&engine->cards, card));)
            meeting_join(engine, (struct lane *)job);
    card_schedule(engine, card);
}

static void reliance_note(struct reliance *reliance, const struct job *job, const struct pool *pool)
{
    reliance->contention |= pool->jobs > 0;
    if (job->unit != UNIT_SMS)
        return;
    reliance->kernels_ns += job->alone_ns;
    if (job->demand->exposure == 1 && job->demand->blocks == job->demand->wave) {
        reliance->cached_ns += job->alone_ns;
        reliance->company_ns += job->alone_ns * pool->running_count;
    }
}

void lane_submit(struct engine *engine, uint32_t index)
{
    struct lane *lane = &engine->lanes[index];

    task_describe(engine, lane_task(engine, lane), lane);

    struct pool *pool = cards_pool_of(&engine->cards, &lane->job);

    reliance_note(&engine->reliance, &lane->job, pool);
    pool_submit(pool, &lane->job, engine->now_ns);
    card_settle(engine, lane->card);
}

/* JOB's time alone, corrected, at the speed that it had on average. */
static int64_t job_blocks_ns(const struct job *job)
{
    double slowdown = job->done_ns > 0 ? job->ran_ns / job->done_ns : 1;

    return (int64_t)(MAX(job->alone_ns + job->correction.extra_ns, 0) * slowdown + 0.5);
}

static void lane_learn(const struct lane *lane, struct traits *traits, int64_t now_ns)
{
    const struct job *job = &lane->job;

    traits->correction = job->correction;
    traits->flags &= ~(TRAIT_STARVED | TRAIT_ERASED);
    if (job->unit <= UNIT_SMS && now_ns > MAX(job->deadline_ns, lane->ready_ns))
        traits->flags |= TRAIT_STARVED | (now_ns == job->start_ns ? TRAIT_ERASED : 0);
}

static void lane_finish(struct engine *engine, struct lane *lane)
{
    const struct task *task = lane_task(engine, lane);
    uint32_t command = lane->commands.first, graph = graph_of(engine, command);
    int64_t start_ns = lane->job.start_ns, lead_ns = task_lead_ns(engine->model, task);

    if (lead_ns && lane->end_ns != LONG_AGO_NS) {
        int64_t called_ns = engine->run->commands[graph == NONE ? command : graph].start_ns;
        int64_t earliest_ns = MAX(MAX(lane->start_ns, lane->event_ns), called_ns);

        start_ns = CLAMP(lane->end_ns - lead_ns, earliest_ns, start_ns);
    }
    if (engine->learning)
        lane_learn(lane, &engine->learning[task->op], engine->now_ns);
    if (engine->courses && (task->kind == OP_KERNEL || task->kind == OP_GRAPH) &&
        task->op != NONE && !(engine->model->fit->ops[task->op].flags & TRAIT_COLLECTIVE))
        engine->courses[array_index(&engine->graph->tasks, task)].duration_ns =
            job_blocks_ns(&lane->job);
    lane->start_ns = task->kind == OP_DELAY ? engine->now_ns : start_ns; /* none overlaps a delay */
    lane->end_ns = engine->now_ns;
    engine->run->tasks[array_index(&engine->graph->tasks, task)] =
        (struct interval){start_ns, engine->now_ns};
    engine->tasks_done++;
    engine->busy_lanes[lane->card]--;
    lane->calls_done += command_takes_place(&engine->graph->commands.items[command]);
    lane_pop(engine, lane);
    lane_run(engine, (uint32_t)(lane - engine->lanes));
}

void card_run(struct engine *engine, uint32_t card)
{
    struct job *ended = cards_advance(&engine->cards, card, engine->now_ns);

    card_settle(engine, card);
    if (ended)
        lane_finish(engine, (struct lane *)ended);
}
