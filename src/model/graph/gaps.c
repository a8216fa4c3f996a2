#include "model/graph/gaps.h"

#include "base/number.h"
#include "model/graph/build/host_function_waits.h"
#include "model/graph/build/wakeups.h"
#include "trace/host_functions.h"
#include "trace/samples.h"

int64_t *gap_starts_new(const struct trace *trace)
{
    int64_t *starts_ns = zeroed_new(trace->calls.count, sizeof *starts_ns);
    uint32_t *latest =
        indexes_new(trace->threads.count); /* the call of each worker that ends last */

    for (uint32_t i = 0; i < trace->calls.count; i++) {
        const struct call *call = &trace->calls.items[i];
        uint32_t *slot = &latest[call_worker(call)];
        const struct call *before = *slot == NONE ? NULL : &trace->calls.items[*slot];
        const struct step *step = call->step == NONE ? NULL : &trace->steps.items[call->step];
        int64_t start_ns = before ? before->end_ns : call->start_ns;

        if (before && step && before->step != call->step)
            start_ns += step->idle_ns;
        starts_ns[i] = MIN(start_ns, call->start_ns);
        if (!before || before->end_ns < call->end_ns)
            *slot = i;
    }
    free(latest);
    return starts_ns;
}

static struct gap gap_awake(const struct gaps *gaps, uint32_t call)
{
    int64_t start_ns = gaps->starts_ns[call];

    return (struct gap){&gaps->trace->calls.items[call], start_ns, start_ns, NONE, false};
}

static void leader_note(struct gap *gap, const struct gaps *gaps, const struct wakeup *wakeup)
{
    const struct call *source = &gaps->trace->calls.items[wakeup->source];
    int64_t given_ns = MIN(wakeup->at_start ? gaps->starts_ns[wakeup->source] : source->end_ns,
                           gap->call->start_ns);

    if (!thread_is_sampled(gaps->trace, gap->call->thread)) {
        gap->leader = call_worker(source);
        /* Before its first call, too, the thread waits for what its leader does. */
        if (gap->start_ns == gap->call->start_ns)
            gap->start_ns = gap->awake_ns = given_ns;
    }
    gap->awake_ns = MAX(gap->awake_ns, given_ns);
    gap->woken = true;
}

struct gaps gaps_find(const struct trace *trace, enum pause_reading reading)
{
    struct gaps gaps = {.trace = trace, .starts_ns = gap_starts_new(trace)};
    wakeup_array wakeups = {0};
    host_function_wait_array waits = {0};
    uint32_t *leaders = indexes_new(trace->threads.count); /* the latest of each thread */
    uint32_t wakeup = 0, wait = 0;

    wakeups_find(&wakeups, trace);
    if (reading != PAUSES_AWAKE) /* its graph keeps each pause whole, also before a wait */
        host_function_waits_find(&waits, trace, reading);
    for (uint32_t i = 0; (wakeups.count || waits.count) && i < trace->calls.count; i++) {
        struct gap gap = gap_awake(&gaps, i);
        uint32_t *leader = &leaders[gap.call->thread];

        for (; wakeup < wakeups.count && wakeups.items[wakeup].call == i; wakeup++)
            if (wakeups.items[wakeup].follows)
                leader_note(&gap, &gaps, &wakeups.items[wakeup]);
        for (; wait < waits.count && waits.items[wait].call == i; wait++)
            gap.awake_ns = MAX(gap.awake_ns, waits.items[wait].reached_ns);
        /* A thread can get two tasks while its leader makes no call. */
        if (gap.leader != NONE)
            *leader = gap.leader;
        else if (gap.call->start_ns - gap.start_ns > SHORT_GAP_NS)
            gap.leader = *leader;
        if (gap.awake_ns > gap.start_ns || gap.leader != NONE)
            array_push(&gaps.sleeps, gap);
    }
    gaps.pending = waits.count ? pending_times_new(trace) : NULL;
    free(leaders);
    array_free(&wakeups);
    array_free(&waits);
    return gaps;
}

void gaps_free(struct gaps *gaps)
{
    for (uint32_t i = 0; gaps->pending && i < gaps->trace->processes.count; i++)
        array_free(&gaps->pending[i]);
    free(gaps->pending);
    free(gaps->starts_ns);
    array_free(&gaps->sleeps);
}

struct gap gap_before(const struct gaps *gaps, const struct call *call)
{
    const struct gap *sleeps = gaps->sleeps.items;
    uint32_t i = LEADING(gaps->sleeps.count, sleeps[at].call < call);

    return i < gaps->sleeps.count && sleeps[i].call == call
               ? sleeps[i]
               : gap_awake(gaps, array_index(&gaps->trace->calls, call));
}

int64_t gap_work_ns(const struct gaps *gaps, const struct gap *gap, int64_t start_ns,
                    int64_t end_ns)
{
    uint32_t process = gaps->trace->threads.items[gap->call->thread].process;
    int64_t awake_ns = CLAMP(gap->awake_ns, start_ns, end_ns);

    if (gap->woken || awake_ns == start_ns)
        return end_ns - awake_ns;
    return end_ns - start_ns - timeset_within(&gaps->pending[process], start_ns, awake_ns);
}

struct gap_part gap_part_at(const struct trace *trace, const struct gap *gap, int64_t time_ns)
{
    struct gap_part part = {.start_ns = time_ns, .end_ns = gap->call->start_ns};
    struct call follower = *gap->call;

    if (gap->leader != NONE)
        follower.owner = gap->leader;
    part.stack = gap_stack_at(trace, &follower, time_ns, &part.end_ns);
    return part;
}

float gap_share(const struct gap *gap, int64_t time_ns)
{
    return (float)((double)time_ns / (double)MAX(gap->call->start_ns - gap->awake_ns, 1));
}

float *gap_shares_new(const struct trace *trace, const index_array *ranges,
                      enum pause_reading reading)
{
    timeset *covered = zeroed_new(trace->threads.count, sizeof *covered);
    struct gaps gaps = gaps_find(trace, reading);
    float *shares = zeroed_new(trace->calls.count, sizeof *shares);

    array_each (index, ranges) {
        const struct annotation *range = &trace->annotations.items[*index];

        timeset_add(&covered[range->thread], range->start_ns, range->end_ns);
    }
    array_each (call, &trace->calls) {
        struct gap gap = gap_before(&gaps, call);
        uint32_t other = gap.leader != NONE ? gap.leader : call_worker(call);
        int64_t own_ns = timeset_within(&covered[call->thread], gap.awake_ns, call->start_ns);
        int64_t others_ns = timeset_within(&covered[other], gap.awake_ns, call->start_ns);

        shares[array_index(&trace->calls, call)] = gap_share(&gap, MAX(own_ns, others_ns));
    }
    for (uint32_t i = 0; i < trace->threads.count; i++)
        array_free(&covered[i]);
    free(covered);
    gaps_free(&gaps);
    return shares;
}
