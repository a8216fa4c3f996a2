#include "model/sim/scheduler.h"

#include <assert.h>

enum {
    RESIDENT_KERNELS = 128,
    MOST_UNRESERVED = 1024, /* far more than a GPU runs; it bounds the cost of an event */
};

#define ROUNDING 1e-6

/* Every op passes through these a few times, and their many small helpers are worth inlining. */
#define FLATTEN __attribute__((flatten))

/* Rates are computed afresh once they would move by this part. */
#define RATE_TOLERANCE 0.02

/* No op runs faster than this over its speed alone, however much memory the others leave it. */
#define LEAST_SLOWDOWN 0.25

/* SMs with this part of their room taken count as full. */
#define FULL_SHARE 0.9

/* The blocks of one op. */

static int64_t blocks_resident(const struct execution *op)
{
    return op->early.blocks + op->late.blocks;
}

static bool blocks_are_placed(const struct execution *op)
{
    return !op->waiting_blocks && !op->skipped_waves;
}

static double blocks_end_ns(const struct execution *op)
{
    return op->late.blocks ? MAX(op->early.end_ns, op->late.end_ns) : op->early.end_ns;
}

/* The progress at which OP ends, once all its blocks are placed. */
static double finish_ns(const struct execution *op)
{
    return op->end == END_WITH_BLOCKS ? blocks_end_ns(op) : INFINITY;
}

static void progress_update(struct execution *op, int64_t now_ns)
{
    double passed_ns = (double)now_ns - op->updated_ns;

    if (op->slowdown > 0) {
        op->progress_ns += passed_ns / op->slowdown;
        op->ran_ns += passed_ns;
    }
    op->updated_ns = (double)now_ns;
}

static void batches_merge(struct execution *op)
{
    double early = (double)op->early.blocks, late = (double)op->late.blocks;

    if (!op->late.blocks)
        return;
    op->early.end_ns = (op->early.end_ns * early + op->late.end_ns * late) / (early + late);
    op->early.blocks += op->late.blocks;
    op->late.blocks = 0;
}

/* Takes back the skipped waves that have not begun, as OP's room is about to change. This and the
 * next two need OP's progress to be up to date. */
static void waves_unskip(struct execution *op)
{
    if (!op->skipped_waves)
        return;

    double ahead = op->wave_ns > 0 ? (op->early.end_ns - op->progress_ns) / op->wave_ns : 0;
    int64_t waves = (int64_t)CLAMP(ahead - ROUNDING, 0, (double)op->skipped_waves);

    op->early.end_ns -= (double)waves * op->wave_ns;
    op->waiting_blocks += waves * op->early.blocks;
    op->skipped_waves = 0;
}

/* Gives OP, which has started, as much of ROOM for blocks as it can use. */
static void blocks_place(struct execution *op, int64_t room)
{
    int64_t before = blocks_resident(op);

    waves_unskip(op);

    /* An op that waits at a barrier cannot wait for blocks of its own to end. */
    struct block_batch batch = {op->end == END_AFTER_BARRIER ? op->waiting_blocks
                                                             : MIN(room, op->waiting_blocks),
                                op->progress_ns};

    if (!batch.blocks)
        return;
    op->waiting_blocks -= batch.blocks;
    batch.end_ns +=
        op->wave_ns * (op->waiting_blocks ? 1 : demand_tail(op->demand, before + batch.blocks));
    batches_merge(op);
    if (!before) {
        op->early = batch;
    } else if (batch.end_ns >= op->early.end_ns) {
        op->late = batch;
    } else {
        op->late = op->early;
        op->early = batch;
    }

    /* Some blocks always stay waiting, so that the op keeps its place in the ready queue. */
    if (op->waiting_blocks > blocks_resident(op)) {
        batches_merge(op);
        op->skipped_waves = (op->waiting_blocks - 1) / op->early.blocks;
        op->waiting_blocks -= op->skipped_waves * op->early.blocks;
        op->early.end_ns += (double)op->skipped_waves * op->wave_ns;
    }
}

/* The progress at which OP would end if it kept its room. */
static double progress_needed_ns(struct execution *op)
{
    waves_unskip(op);

    int64_t wave = blocks_resident(op) ?: op->demand->wave_blocks;
    int64_t full_waves = op->waiting_blocks / wave, rest = op->waiting_blocks % wave;
    double waves = (double)full_waves + (rest ? demand_tail(op->demand, rest) : 0);

    return (blocks_resident(op) ? blocks_end_ns(op) : op->progress_ns) + waves * op->wave_ns;
}

/* The rates of the running ops, and their next events. */

static double copy_slowdown(const struct sim_scheduler *scheduler, enum unit unit)
{
    const uint32_t *busy = scheduler->busy;
    bool duplex = unit != UNIT_PEER && busy[UNIT_UPLOAD] && busy[UNIT_DOWNLOAD];

    return busy[unit] * (duplex ? scheduler->duplex_slowdown : 1);
}

static inline double slowdown_of(const struct sim_scheduler *scheduler, const struct execution *op)
{
    if (scheduler->paused || !blocks_resident(op))
        return 0;
    if (scheduler->running_count == 1 || op->sensitivity == 0 || op->unit == UNIT_NONE)
        return 1;

    double slowdown = op->unit < COPY_UNITS ? copy_slowdown(scheduler, op->unit)
                                            : demand_slowdown(op->demand, op->pressure,
                                                              op->inverse_latency, scheduler->load);

    return MAX(1 + op->sensitivity * (slowdown - 1), LEAST_SLOWDOWN);
}

/* Sets OP's rate, and the time of its next event. Its progress must be up to date. */
static inline void rate_update(struct sim_scheduler *scheduler, struct execution *op,
                               int64_t now_ns)
{
    int64_t due_ns = NEVER;

    op->slowdown = slowdown_of(scheduler, op);
    if (op->slowdown > 0) {
        double at_ns = op->updated_ns + (op->target_ns - op->progress_ns) * op->slowdown + 0.5;

        /* Whoever owns the clock gives up long before the limit. */
        if (at_ns < INFINITY)
            due_ns = (int64_t)MIN(at_ns, 4.0 * TRACE_TIME_LIMIT_NS);
    }
    scheduler->dues_ns[op->slot] = MAX(due_ns, now_ns);
}

/* Follows a change to OP's blocks or its end. Its progress must be up to date. */
static void target_update(struct sim_scheduler *scheduler, struct execution *op, int64_t now_ns)
{
    const struct demand *demand = op->demand;
    int64_t wanted = blocks_resident(op) * (1 + op->skipped_waves) + op->waiting_blocks;

    op->pressure = demand->pressure * (double)blocks_resident(op);
    op->inverse_latency = 1 / (1 + demand->pressure * (double)MIN(wanted, demand->wave_blocks));
    op->target_ns = blocks_are_placed(op) && !op->late.blocks ? finish_ns(op) : op->early.end_ns;
    rate_update(scheduler, op, now_ns);
}

/* Ends every change to SCHEDULER. */
static void reschedule(struct sim_scheduler *scheduler, int64_t now_ns)
{
    uint32_t count = scheduler->running_count, due_slot = 0;
    int64_t due_ns = NEVER;

    if (!scheduler->sm_count || count <= 2 ||
        !sm_loads_are_alike(scheduler->rated_load, scheduler->load, RATE_TOLERANCE)) {
        scheduler->rated_load = scheduler->load;
        for (uint32_t i = 0; i < count; i++) {
            struct execution *op = scheduler->running[i];

            if (op->sensitivity > 0 && (count > 1 || op->slowdown != 1)) {
                progress_update(op, now_ns);
                rate_update(scheduler, op, now_ns);
            }
        }
    }
    for (uint32_t i = 0; i < count; i++) {
        due_slot = scheduler->dues_ns[i] < due_ns ? i : due_slot;
        due_ns = MIN(due_ns, scheduler->dues_ns[i]);
    }
    scheduler->due_ns = due_ns;
    scheduler->due_slot = due_slot;
}

/* Room, and the queues for it. */

/* Accounts for OP's resident blocks having gone from BEFORE to what they now are. */
static void load_update(struct sim_scheduler *scheduler, struct execution *op, int64_t before)
{
    const struct demand *demand = op->demand;
    double more = (double)blocks_resident(op) - (double)before;

    scheduler->load.pressure += more * demand->pressure;
    scheduler->load.compute += more * demand->compute;
    if (op->unit == UNIT_SMS) {
        double sms = (double)MIN(blocks_resident(op), scheduler->sm_count);

        scheduler->used_sms += more * demand->sm_share;
        scheduler->touched_sms += sms - op->sms;
        op->sms = sms;
    }
}

/* How many more of OP's blocks fit. Blocks go to the emptiest SM, so those that run are spread as
 * thinly as they can be. */
static int64_t room_for(const struct sim_scheduler *scheduler, const struct execution *op)
{
    const struct demand *demand = op->demand;
    const uint32_t *busy = scheduler->busy;

    if (op->unit < COPY_UNITS)
        return busy[op->unit] < scheduler->engines[op->unit] ? op->waiting_blocks : 0;
    if (op->unit != UNIT_SMS)
        return busy[UNIT_UNRESERVED] + busy[UNIT_NONE] < MOST_UNRESERVED ? op->waiting_blocks : 0;
    if (!op->started && busy[UNIT_SMS] >= RESIDENT_KERNELS)
        return 0;
    if (busy[UNIT_SMS] == (op->started ? 1 : 0))
        return demand->wave_blocks - blocks_resident(op);

    double sms = scheduler->sm_count, own = (double)blocks_resident(op);
    double touched = CLAMP(scheduler->touched_sms - op->sms, 0, sms);
    double spare = touched - CLAMP(scheduler->used_sms - own * demand->sm_share, 0, touched);
    /* A block fits beside the others' if the average SM that they touch has room for it. */
    double fitting = spare >= touched * demand->sm_share * (1 - ROUNDING) ? spare : 0;
    double room = (sms - touched + fitting) * demand->blocks_per_sm + ROUNDING - own;

    return room < (demand->cooperative ? (double)op->waiting_blocks : 1) ? 0 : (int64_t)room;
}

static void op_start(struct sim_scheduler *scheduler, struct execution *op, int64_t now_ns)
{
    op->started = true;
    op->start_ns = now_ns;
    op->updated_ns = (double)now_ns;
    op->slot = scheduler->running_count++;
    scheduler->running[op->slot] = op;
    scheduler->busy[op->unit]++;
}

/* Places blocks from the head of QUEUE for as long as there is room. */
static void dispatch(struct sim_scheduler *scheduler, struct ready_queue *queue, int64_t now_ns)
{
    for (struct execution *op; (op = queue->first) && !scheduler->paused;) {
        int64_t room = room_for(scheduler, op), before = blocks_resident(op);

        if (!room)
            return;
        if (!op->started)
            op_start(scheduler, op, now_ns);
        else if (before || fabs(op->updated_ns - (double)now_ns) > 1)
            progress_update(op, now_ns);
        blocks_place(op, room);
        load_update(scheduler, op, before);
        target_update(scheduler, op, now_ns);
        if (op->waiting_blocks)
            return;
        queue->first = op->next;
        if (op->end == END_AFTER_BARRIER) {
            op->next = scheduler->at_barrier;
            scheduler->at_barrier = op;
        }
    }
}

static struct ready_queue *ready_queue_of(struct sim_scheduler *scheduler,
                                          const struct execution *op)
{
    return &scheduler->ready[MIN(op->unit, UNIT_UNRESERVED)];
}

static void ready_queue_insert(struct sim_scheduler *scheduler, struct execution *op,
                               int64_t now_ns)
{
    struct ready_queue *queue = ready_queue_of(scheduler, op);
    struct execution *first = queue->first, **link = &queue->first;

    if (first && (op->unit != UNIT_SMS || op->priority >= queue->last->priority))
        link = &queue->last->next;
    else
        while (*link && (*link)->priority <= op->priority)
            link = &(*link)->next;
    op->next = *link;
    *link = op;
    if (!op->next)
        queue->last = op;
    if (first && queue->first == op && first->skipped_waves) {
        /* The former head gives up its room as the running wave ends. */
        progress_update(first, now_ns);
        waves_unskip(first);
        target_update(scheduler, first, now_ns);
    }
}

static void ready_queue_remove(struct ready_queue *queue, const struct execution *op)
{
    struct execution *previous = NULL, **link = &queue->first;

    for (; *link != op; link = &previous->next)
        previous = *link;
    *link = op->next;
    if (queue->last == op)
        queue->last = previous;
}

static bool unit_is_full(const struct sim_scheduler *scheduler, enum unit unit)
{
    return unit < COPY_UNITS ? scheduler->busy[unit] >= scheduler->engines[unit]
                             : scheduler->used_sms >= FULL_SHARE * scheduler->sm_count;
}

static void op_remove(struct sim_scheduler *scheduler, struct execution *op, int64_t now_ns)
{
    scheduler->op_count--;
    if (op->waiting_blocks)
        ready_queue_remove(ready_queue_of(scheduler, op), op);
    if (op->started) {
        int64_t before = blocks_resident(op);
        uint32_t last = --scheduler->running_count;

        assert(scheduler->running[op->slot] == op);
        if (op->unit <= UNIT_SMS && unit_is_full(scheduler, op->unit))
            scheduler->full_ns[op->unit] = now_ns;
        op->early.blocks = op->late.blocks = 0;
        load_update(scheduler, op, before);
        scheduler->busy[op->unit]--;
        scheduler->running[op->slot] = scheduler->running[last];
        scheduler->dues_ns[op->slot] = scheduler->dues_ns[last];
        scheduler->running[op->slot]->slot = op->slot;
        if (!last) { /* so that rounding errors do not mount up */
            scheduler->load = (struct sm_load){0};
            scheduler->used_sms = scheduler->touched_sms = 0;
        }
    }
    dispatch(scheduler, ready_queue_of(scheduler, op), now_ns);
    reschedule(scheduler, now_ns);
}

struct sim_scheduler scheduler_new(uint32_t capacity)
{
    struct sim_scheduler scheduler = {.due_ns = NEVER,
                                      .running = zeroed_new(capacity, sizeof(struct execution *)),
                                      .dues_ns = zeroed_new(capacity, sizeof(int64_t)),
                                      .capacity = capacity};

    for (size_t unit = 0; unit < LENGTH(scheduler.full_ns); unit++)
        scheduler.full_ns[unit] = -TRACE_TIME_LIMIT_NS;
    return scheduler;
}

void scheduler_free(struct sim_scheduler *scheduler)
{
    free(scheduler->running);
    free(scheduler->dues_ns);
}

FLATTEN void scheduler_submit(struct sim_scheduler *scheduler, struct execution *op, int64_t now_ns)
{
    const struct demand *demand = op->demand;
    /* Without room of its own, a kernel is one wave, however long. So is one at a barrier. */
    bool has_waves = op->unit == UNIT_SMS && op->end != END_AFTER_BARRIER &&
                     demand->blocks > demand->wave_blocks;

    assert(scheduler->op_count < scheduler->capacity && op->alone_ns >= 0);
    op->started = false;
    op->progress_ns = op->ran_ns = op->slowdown = op->sms = 0;
    op->early = op->late = (struct block_batch){0};
    op->skipped_waves = 0;
    op->waiting_blocks = has_waves ? demand->blocks : demand->wave_blocks;
    op->wave_ns = has_waves ? op->alone_ns / demand->waves : op->alone_ns;
    scheduler->op_count++;
    ready_queue_insert(scheduler, op, now_ns);
    dispatch(scheduler, ready_queue_of(scheduler, op), now_ns);
    reschedule(scheduler, now_ns);
}

FLATTEN struct execution *scheduler_advance(struct sim_scheduler *scheduler)
{
    assert(scheduler->due_ns != NEVER && !scheduler->paused);

    struct execution *op = scheduler->running[scheduler->due_slot];
    int64_t now_ns = scheduler->due_ns, before = blocks_resident(op);
    /* The op keeps the unrounded time, so that its waves add up to its duration. */
    double passed_ns = MAX(op->target_ns - op->progress_ns, 0) * op->slowdown;

    op->updated_ns += passed_ns;
    op->ran_ns += passed_ns;
    op->progress_ns = MAX(op->progress_ns, op->target_ns);
    if (blocks_are_placed(op) && op->progress_ns >= finish_ns(op)) {
        op_remove(scheduler, op, now_ns);
        return op;
    }
    op->skipped_waves = 0;
    op->early = op->late;
    op->late.blocks = 0;
    load_update(scheduler, op, before);
    dispatch(scheduler, ready_queue_of(scheduler, op), now_ns);
    target_update(scheduler, op, now_ns);
    reschedule(scheduler, now_ns);
    return NULL;
}

void scheduler_release(struct sim_scheduler *scheduler, struct execution *op, int64_t now_ns)
{
    assert(op->end == END_AFTER_BARRIER && op->started && blocks_are_placed(op));
    progress_update(op, now_ns);
    op->end = END_WITH_BLOCKS;
    op->early.end_ns = op->progress_ns + op->alone_ns;
    target_update(scheduler, op, now_ns);
    reschedule(scheduler, now_ns);
}

double scheduler_withdraw(struct sim_scheduler *scheduler, struct execution *op, int64_t now_ns)
{
    double needed_ns = 0;

    if (op->started) {
        progress_update(op, now_ns);
        needed_ns = progress_needed_ns(op);
    }
    op_remove(scheduler, op, now_ns);
    return needed_ns > 0 ? op->progress_ns / needed_ns : op->started;
}

void scheduler_pause(struct sim_scheduler *scheduler, bool paused, int64_t now_ns)
{
    scheduler->paused = paused;
    for (uint32_t i = 0; i < scheduler->running_count; i++) {
        progress_update(scheduler->running[i], now_ns);
        rate_update(scheduler, scheduler->running[i], now_ns);
    }
    dispatch(scheduler, &scheduler->ready[UNIT_SMS], now_ns);
    dispatch(scheduler, &scheduler->ready[UNIT_UNRESERVED], now_ns);
    reschedule(scheduler, now_ns);
}
