#include "model/whatif/spread/schedule.h"

#include <string.h>

#include "base/number.h"
#include "base/stats.h"
#include "model/graph/step_match.h"
#include "model/sim/occupancy.h"

/* Even a kernel that fills the GPU leaves its start and its last wave to others. */
#define LEAST_ROOM 0.1

enum {
    LOOK_AHEAD = 256 /* captured ops */
};

enum {
    FOLLOWS_CAPTURED_OP = 1 << 0,
    FOLLOWS_TAIL = 1 << 1,
};

struct sched_progress {
    int64_t end_ns;
    uint32_t clock[BRANCH_LIMIT]; /* on each branch, the captured ops below this have ended when it
                                     has */
    uint8_t follows;              /* for free_work_ns() */
};

struct list_scheduler {
    const struct sched_graph *nodes;
    struct stream_schedule *schedule;
    int64_t price_ns;
    struct sched_progress *progress; /* for each captured op */

    /* Of the current region. */
    uint32_t width;
    uint32_t tails[BRANCH_LIMIT]; /* each branch's latest captured op, or NONE */
    int64_t remaining_ns;         /* of the captured ops that have no branch yet */

    /* Of the current captured op: those of its needs that no other implies, and when they end. */
    uint32_t sources[BRANCH_LIMIT], source_count;
    int64_t ready_ns;
};

/* What a branch offers the current captured op. */
struct branch_offer {
    int64_t start_ns;
    int waits; /* that it adds, counting those of the fork and the join */
};

static void needs_find(struct sched_graph *nodes, const struct original_order *original,
                       uint32_t region)
{
    dependence_array dependences = {0};

    temporaries_dependences(&dependences, &original->temporaries, nodes->regions, region);
    for (uint32_t i = 0; i < dependences.count; i++) {
        struct index_slice *needs = &nodes->of_captured_ops[dependences.items[i].dst].needs;

        if (!needs->count++)
            needs->first = nodes->needs.count;
        array_push(&nodes->needs, dependences.items[i].src);
    }
    array_free(&dependences);
}

/* Matches the captured ops of different regions. Those with one position get one duration, so that
 * noise does not give alike steps different schedules. */
static void positions_find(uint32_t *positions, const struct fork_regions *regions,
                           const struct trace *trace)
{
    struct step_matcher matcher = {0};

    array_each (region, &regions->captured) {
        fork_region_each (captured_op, region, regions) {
            const struct op *op =
                &trace->ops.items[trace->capture->captured_ops.items[captured_op].op];

            positions[captured_op] = step_matcher_next(
                &matcher, array_index(&regions->captured, region), step_match_op_key(trace, op));
        }
    }
    step_matcher_free(&matcher);
}

double sched_room_of(const struct trace *trace, const struct op *op)
{
    if (op->kind != OP_KERNEL)
        return 1;

    struct occupancy occupancy =
        occupancy_of(&trace->shapes.items[op->shape], trace_stream_device(trace, op->stream));

    return MAX(1 - occupancy.share, LEAST_ROOM);
}

static void times_find(struct sched_graph *nodes, const struct rewrite *rewrite)
{
    const struct trace *trace = rewrite->trace;
    const uint32_t *op_captured_ops = nodes->regions->op_captured_ops;
    uint32_t *positions = indexes_new(nodes->captured_op_count);
    struct moments *times = zeroed_new(nodes->captured_op_count, sizeof *times);

    positions_find(positions, nodes->regions, trace);
    array_each (task, &rewrite->graph->tasks) {
        uint32_t captured_op = task->op == NONE ? NONE : op_captured_ops[task->op];

        if (captured_op != NONE && positions[captured_op] != NONE)
            moments_add(&times[positions[captured_op]], task->duration_ns);
    }
    for (uint32_t i = 0; i < nodes->captured_op_count; i++) {
        const struct op *op = &trace->ops.items[trace->capture->captured_ops.items[i].op];

        if (positions[i] == NONE)
            continue;
        nodes->of_captured_ops[i].duration_ns =
            (int64_t)times[positions[i]].mean + rewrite_gpu(rewrite, op->stream)->kernel_gap_ns;
        nodes->of_captured_ops[i].room = sched_room_of(trace, op);
    }
    free(positions);
    free(times);
}

/* Each new stream goes to the old one that has the most work for each of its branches. */
static void widths_find(struct sched_graph *nodes, uint32_t stream_count, uint32_t extra)
{
    double *work_ns = zeroed_new(stream_count, sizeof *work_ns);
    uint32_t *widths = nodes->widths;

    array_each (region, &nodes->regions->captured)
        fork_region_each (captured_op, region, nodes->regions)
            work_ns[region->stream] +=
                region->first == region->last ? 0 : nodes->of_captured_ops[captured_op].duration_ns;
    for (uint32_t i = 0; i < stream_count; i++)
        widths[i] = 1;
    while (extra--) {
        uint32_t best = 0;

        for (uint32_t i = 1; i < stream_count; i++)
            best = work_ns[i] / widths[i] > work_ns[best] / widths[best] ? i : best;
        if (!work_ns[best])
            break;
        if (++widths[best] == BRANCH_LIMIT)
            work_ns[best] = 0;
    }
    free(work_ns);
}

void sched_graph_build(struct sched_graph *nodes, const struct original_order *original,
                       const struct rewrite *rewrite, uint32_t extra)
{
    nodes->regions = &original->regions;
    nodes->captured_op_count = rewrite->trace->capture->captured_ops.count;
    nodes->of_captured_ops = zeroed_new(nodes->captured_op_count, sizeof *nodes->of_captured_ops);
    nodes->widths = indexes_new(original->stream_count);
    times_find(nodes, rewrite);
    array_each (region, &nodes->regions->captured)
        if (region->first != region->last)
            needs_find(nodes, original, array_index(&nodes->regions->captured, region));
    widths_find(nodes, original->stream_count, extra);
}

void sched_graph_free(struct sched_graph *nodes)
{
    free(nodes->of_captured_ops);
    array_free(&nodes->needs);
    free(nodes->widths);
}

/* Whether captured op EARLIER has ended when LATER has, which may be NONE. */
static bool implies(const struct list_scheduler *scheduler, uint32_t later, uint32_t earlier)
{
    return later != NONE &&
           scheduler->progress[later].clock[scheduler->schedule->placements[earlier].branch] >
               earlier;
}

/* Whether the region's end would have to wait for BRANCH. */
static bool owes_join(const struct list_scheduler *scheduler, uint32_t branch)
{
    uint32_t tail = scheduler->tails[branch];

    return branch && tail != NONE && scheduler->schedule->placements[tail].first_waiter == NONE;
}

static void sources_find(struct list_scheduler *scheduler, uint32_t captured_op)
{
    struct index_slice needs = scheduler->nodes->of_captured_ops[captured_op].needs;
    uint32_t latest[BRANCH_LIMIT];

    memset(latest, 0xff, sizeof latest);
    scheduler->source_count = 0;
    scheduler->ready_ns = 0;
    for (uint32_t i = 0; i < needs.count; i++) {
        uint32_t need = scheduler->nodes->needs.items[needs.first + i];
        uint32_t *other = &latest[scheduler->schedule->placements[need].branch];

        *other = *other == NONE ? need : MAX(*other, need);
    }
    /* With little left to overlap, one wait for all of a branch serves as its join too. */
    for (uint32_t branch = 0;
         scheduler->remaining_ns < scheduler->price_ns && branch < scheduler->width; branch++)
        if (latest[branch] != NONE && owes_join(scheduler, branch))
            latest[branch] = scheduler->tails[branch];
    for (uint32_t branch = 0; branch < scheduler->width; branch++) {
        bool needed = latest[branch] != NONE;

        for (uint32_t other = 0; needed && other < scheduler->width; other++)
            needed = other == branch || !implies(scheduler, latest[other], latest[branch]);
        if (needed) {
            scheduler->sources[scheduler->source_count++] = latest[branch];
            scheduler->ready_ns =
                MAX(scheduler->ready_ns, scheduler->progress[latest[branch]].end_ns);
        }
    }
}

static struct branch_offer offer_of(const struct list_scheduler *scheduler, uint32_t branch)
{
    uint32_t tail = scheduler->tails[branch];
    struct branch_offer offer = {scheduler->ready_ns, branch && !owes_join(scheduler, branch)};

    if (tail != NONE)
        offer.start_ns = MAX(offer.start_ns, scheduler->progress[tail].end_ns);
    else
        offer.waits += branch && !scheduler->source_count;
    for (uint32_t i = 0; i < scheduler->source_count; i++)
        offer.waits += !implies(scheduler, tail, scheduler->sources[i]);
    return offer;
}

/* The work from CAPTURED_OP on that needs it and does not need TAIL: all that can gain if
 * CAPTURED_OP does not queue behind TAIL. Counts no further than ENOUGH_NS. */
static int64_t free_work_ns(struct list_scheduler *scheduler, uint32_t captured_op, uint32_t tail,
                            int64_t enough_ns)
{
    const struct sched_graph *nodes = scheduler->nodes;
    int64_t work_ns = 0;

    for (uint32_t at = tail; at != NONE && at <= captured_op + LOOK_AHEAD && work_ns < enough_ns;
         at = nodes->regions->next[at]) {
        const struct sched_node *node = &nodes->of_captured_ops[at];
        uint8_t follows =
            (at == captured_op ? FOLLOWS_CAPTURED_OP : 0) | (at == tail ? FOLLOWS_TAIL : 0);

        for (uint32_t i = 0; i < node->needs.count; i++) {
            uint32_t need = nodes->needs.items[node->needs.first + i];

            follows |= need >= tail ? scheduler->progress[need].follows : 0;
        }
        scheduler->progress[at].follows = follows;
        work_ns += follows == FOLLOWS_CAPTURED_OP ? node->duration_ns : 0;
    }
    return work_ns;
}

static uint32_t branch_choose(struct list_scheduler *scheduler, uint32_t captured_op)
{
    struct branch_offer offers[BRANCH_LIMIT] = {offer_of(scheduler, 0)};
    uint32_t home = 0;

    for (uint32_t branch = 1; branch < scheduler->width; branch++) {
        struct branch_offer offer = offers[branch] = offer_of(scheduler, branch);

        if (offer.waits != offers[home].waits ? offer.waits < offers[home].waits
                                              : offer.start_ns < offers[home].start_ns)
            home = branch;
    }

    int64_t late_ns = offers[home].start_ns - scheduler->ready_ns;
    int64_t work_ns =
        late_ns ? free_work_ns(scheduler, captured_op, scheduler->tails[home], late_ns) : 0;
    uint32_t best = home;
    double most_ns = 0;

    for (uint32_t branch = 0; branch < scheduler->width; branch++) {
        int64_t gain_ns = MIN(offers[home].start_ns - offers[branch].start_ns, work_ns);
        double profit_ns = scheduler->nodes->of_captured_ops[captured_op].room * gain_ns -
                           scheduler->price_ns * (offers[branch].waits - offers[home].waits);

        if (profit_ns > most_ns) {
            most_ns = profit_ns;
            best = branch;
        }
    }
    return best;
}

static void clock_learn(struct list_scheduler *scheduler, uint32_t captured_op, uint32_t earlier)
{
    uint32_t *clock = scheduler->progress[captured_op].clock;

    for (uint32_t branch = 0; earlier != NONE && branch < scheduler->width; branch++)
        clock[branch] = MAX(clock[branch], scheduler->progress[earlier].clock[branch]);
}

static void captured_op_place(struct list_scheduler *scheduler, uint32_t captured_op,
                              uint32_t branch)
{
    struct stream_schedule *schedule = scheduler->schedule;
    struct sched_placement placement = {branch, NONE, {schedule->waits.count, 0}};
    struct sched_progress *progress = &scheduler->progress[captured_op];
    uint32_t tail = scheduler->tails[branch];

    progress->end_ns = offer_of(scheduler, branch).start_ns +
                       scheduler->nodes->of_captured_ops[captured_op].duration_ns;
    clock_learn(scheduler, captured_op, tail);
    for (uint32_t i = 0; i < scheduler->source_count; i++) {
        uint32_t source = scheduler->sources[i];

        if (implies(scheduler, tail, source))
            continue;
        array_push(&schedule->waits, source);
        placement.waits.count++;
        schedule->placements[source].first_waiter =
            MIN(schedule->placements[source].first_waiter, captured_op);
        clock_learn(scheduler, captured_op, source);
    }
    progress->clock[branch] = captured_op + 1;
    schedule->placements[captured_op] = placement;
    scheduler->tails[branch] = captured_op;
    scheduler->remaining_ns -= scheduler->nodes->of_captured_ops[captured_op].duration_ns;
}

static void region_plan(struct list_scheduler *scheduler, const struct fork_region *region)
{
    scheduler->width = scheduler->nodes->widths[region->stream];
    memset(scheduler->tails, 0xff, sizeof scheduler->tails);
    fork_region_each (captured_op, region, scheduler->nodes->regions)
        scheduler->remaining_ns += scheduler->nodes->of_captured_ops[captured_op].duration_ns;
    fork_region_each (captured_op, region, scheduler->nodes->regions) {
        sources_find(scheduler, captured_op);
        captured_op_place(scheduler, captured_op, branch_choose(scheduler, captured_op));
    }
}

void schedule_build(struct stream_schedule *schedule, const struct sched_graph *nodes,
                    int64_t price_ns)
{
    const fork_region_array *regions = &nodes->regions->captured;
    struct list_scheduler scheduler = {
        .nodes = nodes,
        .schedule = schedule,
        .price_ns = price_ns,
        .progress = zeroed_new(nodes->captured_op_count, sizeof *scheduler.progress),
    };

    schedule->placements = zeroed_new(nodes->captured_op_count, sizeof *schedule->placements);
    for (uint32_t i = 0; i < regions->count; i++)
        region_plan(&scheduler, &regions->items[i]);
    free(scheduler.progress);
}

void schedule_free(struct stream_schedule *schedule)
{
    free(schedule->placements);
    array_free(&schedule->waits);
}
