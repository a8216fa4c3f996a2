/* What a task takes in one run, from what was learnt of its op and from the run's assumptions. */
#include <string.h>

#include "base/number.h"
#include "model/sim/engine.h"

enum {
    /* An op that is ready later than it was recorded to start catches up by at most this part of
     * its duration. More would hide an error in the ops before it, and absorb real delays. */
    CATCH_UP_DIVISOR = 10
};

/* For an op that a change has put into a CUDA graph. */
static void graph_latencies(struct engine *engine, const struct gpu_profile *profile,
                            int64_t latencies_ns[LATENCIES])
{
    double factor = engine->assumptions.guessed;
    double gap_ns = (double)MAX(profile->graph_gap_ns - DURATION_OVERLAP_NS, 0);

    /* These gaps are small differences between measurements, and so twice as uncertain. */
    latencies_ns[LATENCY_STREAM] = (int64_t)(gap_ns * factor * factor);
    latencies_ns[LATENCY_EVENT] =
        (int64_t)((double)MAX(profile->hop_ns - DURATION_OVERLAP_NS, 0) * factor);
    engine->reliance.guessed = true;
}

static void op_latencies(struct engine *engine, const struct task *task, struct lane *lane,
                         bool in_graph, int64_t latencies_ns[LATENCIES])
{
    const struct card *card = &engine->cards.cards[lane->card];
    const int64_t *typical_ns = card->fit->latencies_ns;
    const struct traits *traits = &engine->model->fit->ops[task->op];
    uint32_t company = engine->busy_lanes[lane->card];
    bool captured = in_graph && !(traits->flags & TRAIT_IN_GRAPH);

    if (engine->learning)
        engine->learning[task->op].company = (uint16_t)MIN(company, UINT16_MAX);
    lane->company = company < traits->company ? (double)company / traits->company : 1;
    memcpy(latencies_ns, typical_ns, LATENCIES * sizeof *latencies_ns);
    if (captured)
        graph_latencies(engine, card->profile, latencies_ns);
    /* What an op waited longer than others in company is put down to that company. A graph has
     * gaps of its own, but nothing says that it would end a stall. */
    for (int i = 0; i < LATENCIES; i++) {
        double more_ns = traits->latencies_ns[i] - (double)typical_ns[i];

        if (more_ns > STALL_NS) {
            bool doubtful = lane->company < 1 && !(traits->flags & TRAITS_HINDERED);
            double kept = doubtful && engine->assumptions.stalls_stay ? 1 : lane->company;

            latencies_ns[i] += (int64_t)(more_ns * kept * engine->assumptions.stalls);
            engine->reliance.fading |= doubtful;
        } else if (!captured) {
            latencies_ns[i] += (int64_t)(more_ns > 0 ? more_ns * lane->company : more_ns);
        }
    }
    if (traits->lead_ns > 0)
        latencies_ns[LATENCY_STREAM] =
            task_lead_ns(engine->model, task) ? 0 : typical_ns[LATENCY_STREAM];
}

/* The first task that is no added delay, from LANE's on. ADJOINS tells whether only such delays
 * come before it, and not the launch of its graph. */
static const struct task *op_ahead(const struct engine *engine, const struct lane *lane,
                                   bool *adjoins)
{
    const struct graph *graph = engine->graph;

    *adjoins = true;
    for (uint32_t i = lane->commands.first; i != NONE; i = engine->order.next[i]) {
        const struct command *command = &graph->commands.items[i];

        *adjoins &= command->kind == COMMAND_LAUNCH && &engine->lanes[command->stream] == lane;
        if (command->kind == COMMAND_LAUNCH && graph->tasks.items[command->subject].op != NONE)
            return &graph->tasks.items[command->subject];
    }
    *adjoins = false;
    return NULL;
}

/* A delay waits as its op would have, and the op then pays only the gap between the two, so that
 * the delay costs its length. */
uint32_t task_latencies(struct engine *engine, const struct task *task, struct lane *lane,
                        bool in_graph, int64_t latencies_ns[LATENCIES])
{
    const int64_t *typical_ns = engine->cards.cards[lane->card].fit->latencies_ns;
    bool adjoins = true;
    const struct task *ahead = task->op == NONE ? op_ahead(engine, lane, &adjoins) : task;

    if (ahead)
        op_latencies(engine, ahead, lane, in_graph, latencies_ns);
    /* The nodes of a graph do their own waiting, but a stalled launch holds up a delay too. */
    for (int i = 0; !adjoins && i < LATENCIES; i++)
        if (!ahead || i != LATENCY_LAUNCH || latencies_ns[i] - typical_ns[i] <= STALL_NS)
            latencies_ns[i] = typical_ns[i];

    int64_t gap_ns = MIN(latencies_ns[LATENCY_STREAM], typical_ns[LATENCY_STREAM]);

    for (int i = 0; i < LATENCIES; i++) {
        if (lane->delayed)
            latencies_ns[i] = MIN(latencies_ns[i], typical_ns[i]);
        if (task->op == NONE)
            latencies_ns[i] -= gap_ns;
    }
    /* Its own call takes no time, and comes as the delay's ends. */
    if (lane->delayed && !in_graph)
        latencies_ns[LATENCY_LAUNCH] = MAX(latencies_ns[LATENCY_LAUNCH], 0);
    lane->delayed = task->op == NONE && adjoins;
    return ahead ? ahead->op : NONE;
}

void task_describe(struct engine *engine, const struct task *task, struct lane *lane)
{
    const struct graph *graph = engine->graph;
    const struct assumptions *assumed = &engine->assumptions;
    const struct stream *stream =
        &graph->streams.items[graph->commands.items[lane->commands.first].stream];
    struct job *job = &lane->job;

    job->priority = stream->priority;
    job->ending = ENDING_NATURAL;
    if (task->op == NONE) {
        job->demand = &demand_of_delay;
        job->unit = demand_of_delay.unit;
        job->alone_ns = (double)task->duration_ns;
        job->response = 0;
        job->correction = (struct correction){0};
        return;
    }

    const struct traits *traits = &engine->model->fit->ops[task->op];
    double alone_ns = (double)(task->duration_ns - model_hidden_ns(engine->model, task));

    if (traits->slowed > 0) {
        /* Had its neighbours slowed it more, it would be faster alone. */
        alone_ns /= 1 + traits->slowed * (assumed->contention - 1);
        engine->reliance.contention = true;
    }
    if (traits->company)
        alone_ns *= 1 - traits->hurried * lane->company;
    job_describe(job, engine->model->fit, task->op, alone_ns);
    job->response *= assumed->contention;
    job->priority = job->demand->priority ?: job->priority;
    if (job->unit < COPY_UNITS) {
        job->alone_ns *= assumed->copies;
        engine->reliance.copies = true;
    }
    if (task->flags & (TASK_SCALED | TASK_PINNED)) {
        double recorded_ns = (double)engine->model->graph->tasks.items[task->op].duration_ns;

        job->correction.extra_ns *= (float)((double)task->duration_ns / MAX(recorded_ns, 1));
    }
    if (engine->learning) {
        const struct op *op = &graph->trace->ops.items[task->op];
        int64_t late_ns =
            lane->ready_ns + graph->origin_ns - op->start_ns - (int64_t)traits->lead_ns;
        int64_t spare_ns = (op->end_ns - op->start_ns) / CATCH_UP_DIVISOR;

        job->deadline_ns = op->end_ns - graph->origin_ns + MAX(late_ns - spare_ns, 0);
        job->correction = (struct correction){0};
        /* Nothing can have disturbed a lone op, so a measurement of it stands. */
        if (traits->flags & TRAIT_ACCOMPANIED || op->alone_ns <= 0)
            job->ending = ENDING_DEADLINE;
    }
    if (traits->flags & TRAIT_COLLECTIVE)
        job->ending = ENDING_OPEN;
}
