#include "live/shake/delays.h"

#include <assert.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/number.h"
#include "base/text.h"
#include "base/time.h"

#define SHORTEST_NS (50 * NS_PER_US)
#define LONGEST_NS (10 * NS_PER_MS)
#define STREAM_BUDGET_NS (2 * NS_PER_S) /* that holding one stream may add to a run */

enum {
    SINGLES_LIMIT = RULE_LIMIT / 2,
    STREAMS_LIMIT = RULE_LIMIT / 2,
    /* Each round of runs holds every stream once, in its first runs, and then tries the strategies.
     */
    ROUND_RUNS = 10,
    STREAM_RUNS_LIMIT = 7,
};

enum strategy {
    DELAY_COPIES,
    DELAY_SINGLES,
    DELAY_HOSTS,
    DELAY_HALF,
    STRATEGIES
};

void delay_sites_find(struct delay_sites *sites, const struct trace *trace)
{
    struct map by_id = {0};
    uint32_t kept = 0;

    sites->trace = trace;
    array_each (stream, &trace->streams)
        array_push(&sites->streams, (struct stream_launches){.id = stream->id});

    struct stream_launches *streams = sites->streams.items;

    array_each (call, &trace->calls)
        if (call_launches(call) && call->stream != NONE)
            array_push(&streams[call->stream].calls, array_index(&trace->calls, call));
    for (uint32_t i = 0; i < sites->streams.count; i++) {
        struct stream_launches stream = streams[i];
        uint32_t same_id = map_get(&by_id, stream.id, 0);

        if (same_id == NONE && stream.calls.count) {
            map_put(&by_id, stream.id, 0, kept);
            streams[kept++] = stream;
        } else if (same_id != NONE && stream.calls.count > streams[same_id].calls.count) {
            array_free(&streams[same_id].calls);
            streams[same_id] = stream;
        } else {
            array_free(&stream.calls);
        }
    }
    sites->streams.count = kept;
    map_free(&by_id);
    array_each (step, &trace->steps)
        if (step->thread == trace->steps.items[0].thread)
            array_push(&sites->steps_ns, step->start_ns);
}

void delay_sites_add_branches(struct delay_sites *sites,
                              const struct graph_branch branches[GRAPH_BRANCH_LIMIT])
{
    array_each (call, &sites->trace->calls)
        sites->graph_launches += call->role == CALL_GRAPH_LAUNCH;
    for (uint32_t i = 0; sites->graph_launches && i < GRAPH_BRANCH_LIMIT && branches[i].nodes; i++)
        array_push(&sites->branches, branches[i].nodes);
}

void delay_sites_free(struct delay_sites *sites)
{
    array_each (stream, &sites->streams)
        array_free(&stream->calls);
    array_free(&sites->streams);
    array_free(&sites->branches);
    array_free(&sites->steps_ns);
}

/* A delay takes a queue for kernels also on a stream that only copies. */
bool delay_sites_have_own_queues(const struct delay_sites *sites)
{
    const struct trace *trace = sites->trace;
    struct map owners = {0};
    bool own = sites->streams.count <= process_queues(trace->processes.items);

    for (uint32_t i = 0; own && i < trace->ops.count; i++) {
        const struct op *op = &trace->ops.items[i];
        uint32_t device = trace->streams.items[op->stream].device;
        uint32_t owner = map_get(&owners, device, op->channel);

        if (owner != NONE)
            own = owner == op->stream;
        else
            map_put(&owners, device, op->channel, op->stream);
    }
    map_free(&owners);
    return own;
}

/* Even on a logarithmic scale, in whole microseconds. */
static int64_t duration_draw(struct random *random, int64_t low_ns, int64_t high_ns)
{
    double ns = (double)low_ns * pow((double)high_ns / (double)low_ns, random_real(random));

    return llround(ns / NS_PER_US) * NS_PER_US;
}

/* Launches of a stream: those from index `first` up to `end`. */
struct launch_range {
    uint32_t first, end;
};

/* Adds DELAY for all of RANGE, as long as the budget allows; or for a part of it, if it has too
 * many launches. */
static void range_delay(shake_delay_array *delays, struct shake_delay delay,
                        struct launch_range range, struct random *random)
{
    assert(range.first < range.end);

    uint32_t count = range.end - range.first;
    int64_t budget_ns = STREAM_BUDGET_NS / MAX(delay.graph_launches, 1);
    int64_t launches = MAX(MIN(count, budget_ns / SHORTEST_NS), 1);
    int64_t most_ns = CLAMP(budget_ns / launches, SHORTEST_NS, LONGEST_NS);

    delay.duration_ns = duration_draw(random, MAX(most_ns / 4, SHORTEST_NS), most_ns);
    delay.first = 1 + range.first + random_below(random, count - launches + 1);
    delay.last = delay.first + launches - 1;
    if (delays->count < STREAMS_LIMIT)
        array_push(delays, delay);
}

/* INDEX counts from 0. */
static void branch_delay(shake_delay_array *delays, const struct delay_sites *sites, uint32_t index,
                         struct random *random)
{
    range_delay(delays,
                (struct shake_delay){.branch = index + 1, .graph_launches = sites->graph_launches},
                (struct launch_range){0, sites->branches.items[index]}, random);
}

static struct launch_range range_whole(const struct stream_launches *stream)
{
    return (struct launch_range){0, stream->calls.count};
}

/* What STREAM launches in PART of PARTS equal shares of the steps; all of it, if that is nothing.
 */
static struct launch_range range_part(const struct delay_sites *sites,
                                      const struct stream_launches *stream, uint32_t part,
                                      uint32_t parts)
{
    const time_array *steps_ns = &sites->steps_ns;
    uint64_t steps = steps_ns->count;
    int64_t from_ns = part ? steps_ns->items[steps * part / parts] : INT64_MIN;
    int64_t to_ns = part + 1 < parts ? steps_ns->items[steps * (part + 1) / parts] : INT64_MAX;
    struct launch_range range = {0, 0};

    array_each (call, &stream->calls) {
        range.first += sites->trace->calls.items[*call].start_ns < from_ns;
        range.end += sites->trace->calls.items[*call].start_ns < to_ns;
    }
    return range.first < range.end ? range : range_whole(stream);
}

/* A stream that is held alone is overtaken by all that does not wait for it, so holding each in
 * turn flips every pair of unordered ops. Two that are held together can hide each other's races;
 * so those that have to share RUN, of RUNS, are held in different steps while there are enough.
 * The branches of graphs take their turns as streams do, though in every step. */
static void streams_delay_in_turn(shake_delay_array *delays, const struct delay_sites *sites,
                                  uint32_t run, uint32_t runs, struct random *random)
{
    uint32_t count = sites->streams.count + sites->branches.count, *order = indexes_new(count);
    uint32_t parts = MAX(MIN(sites->steps_ns.count, DIVIDE_UP(count, runs)), 1);

    for (uint32_t i = 0; i < count; i++) {
        uint32_t other = random_below(random, i + 1);

        order[i] = order[other];
        order[other] = i;
    }
    random->state += run;
    for (uint32_t i = run, turn = 0; i < count; i += runs, turn++) {
        if (order[i] >= sites->streams.count) {
            branch_delay(delays, sites, order[i] - sites->streams.count, random);
            continue;
        }

        const struct stream_launches *stream = &sites->streams.items[order[i]];

        range_delay(delays, (struct shake_delay){.stream = stream->id},
                    range_part(sites, stream, turn % parts, parts), random);
    }
    free(order);
}

static void half_delay(shake_delay_array *delays, const struct delay_sites *sites, bool on_host,
                       struct random *random)
{
    uint32_t left = sites->streams.count, wanted = (left + 1) / 2;

    array_each (stream, &sites->streams) {
        bool chosen = random_below(random, left--) < wanted;

        wanted -= chosen;
        if (chosen)
            range_delay(delays, (struct shake_delay){.stream = stream->id, .on_host = on_host},
                        range_whole(stream), random);
    }
    if (!on_host && sites->branches.count)
        branch_delay(delays, sites, random_below(random, sites->branches.count), random);
}

static bool is_copy(const struct trace *trace, uint32_t call)
{
    return text_starts(trace_name(trace, trace->calls.items[call].name), "cudaMemcpy");
}

/* About SHARE of the launches, or of the COPIES among them, each for a time of its own. */
static void singles_delay(shake_delay_array *delays, const struct delay_sites *sites, bool copies,
                          double share, struct random *random)
{
    uint32_t candidates = 0, first = delays->count;

    array_each (stream, &sites->streams)
        array_each (call, &stream->calls)
            candidates += !copies || is_copy(sites->trace, *call);
    share = MIN(share, SINGLES_LIMIT / 4.0 / MAX(candidates, 1));
    array_each (stream, &sites->streams) {
        array_each (call, &stream->calls) {
            int64_t turn = 1 + array_index(&stream->calls, call);

            if ((copies && !is_copy(sites->trace, *call)) || random_real(random) >= share ||
                delays->count - first == SINGLES_LIMIT / 2)
                continue;

            int64_t duration_ns =
                duration_draw(random, copies ? LONGEST_NS / 10 : SHORTEST_NS, LONGEST_NS);

            array_push(delays, (struct shake_delay){duration_ns, stream->id, turn, .last = turn});
        }
    }
}

void shake_delays_plan(shake_delay_array *delays, const struct delay_sites *sites, uint64_t seed,
                       uint32_t number)
{
    uint32_t place = number % ROUND_RUNS;
    uint32_t stream_runs = MIN(sites->streams.count + sites->branches.count, STREAM_RUNS_LIMIT);
    /* The runs of a round that hold streams draw the same order of them. */
    struct random random = {hash_mix(seed) + hash_mix(number - (place < stream_runs ? place : 0))};

    delays->count = 0;
    if (place < stream_runs) {
        streams_delay_in_turn(delays, sites, place, stream_runs, &random);
        return;
    }

    enum strategy strategy =
        (number / ROUND_RUNS * (ROUND_RUNS - stream_runs) + place - stream_runs) % STRATEGIES;

    if (strategy == DELAY_HALF || strategy == DELAY_HOSTS)
        half_delay(delays, sites, strategy == DELAY_HOSTS, &random);
    else if (strategy == DELAY_COPIES)
        singles_delay(delays, sites, true, 0.75, &random);
    /* Single ops also stand in where a strategy finds nothing to hold. */
    if (!delays->count || strategy == DELAY_HOSTS)
        singles_delay(delays, sites, false, 1.0 / 3, &random);
}

void shake_delays_plan_even(shake_delay_array *delays, const struct delay_sites *sites,
                            int64_t total_ns)
{
    uint32_t count = MIN(sites->streams.count, STREAMS_LIMIT);
    int64_t launches = 0;

    delays->count = 0;
    for (uint32_t i = 0; i < count; i++)
        launches += sites->streams.items[i].calls.count;

    int64_t each_ns = DIVIDE_UP(total_ns, MAX(launches, 1) * NS_PER_US) * NS_PER_US;

    for (uint32_t i = 0; i < count; i++) {
        const struct stream_launches *stream = &sites->streams.items[i];

        array_push(delays,
                   (struct shake_delay){each_ns, stream->id, 1, .last = stream->calls.count});
    }
}

uint32_t shake_delay_call(const struct shake_delay *delay, const struct delay_sites *sites)
{
    array_each (stream, &sites->streams)
        if (!delay->branch && stream->id == delay->stream)
            return stream->calls.items[delay->first - 1];
    return NONE;
}

int shake_delays_to_rules(const shake_delay_array *delays, struct rules *rules, struct error *err)
{
    array_each (delay, delays) {
        struct rule *rule = rules_add(rules, delay->duration_ns, err);

        if (!rule ||
            (delay->branch ? rules_require(rules, CONDITION_BRANCH, delay->branch, NULL, err)
                           : rules_require(rules, CONDITION_STREAM, delay->stream, NULL, err)) ||
            (delay->on_host && rules_require(rules, CONDITION_KERNEL, 0, "*", err)))
            return -1;
        rule->first = delay->first;
        rule->last = delay->last;
        rule->on_host = delay->on_host;
    }
    return 0;
}

int64_t shake_delays_total_ns(const shake_delay_array *delays)
{
    int64_t total_ns = 0;

    array_each (delay, delays)
        total_ns +=
            delay->duration_ns * (delay->last - delay->first + 1) * MAX(delay->graph_launches, 1);
    return total_ns;
}

struct delay_text shake_delay_show(const struct shake_delay *delay)
{
    struct delay_text shown;
    char last[24] = "";

    if (delay->last != delay->first)
        snprintf(last, sizeof last, "-%" PRId64, delay->last);
    snprintf(shown.text, sizeof shown.text, "%s%s:%" PRId64 "=%" PRId64 "us@%" PRId64 "%s",
             delay->on_host ? "host&kernel:*&" : "", delay->branch ? "branch" : "stream",
             delay->branch ? delay->branch : delay->stream, delay->duration_ns / NS_PER_US,
             delay->first, last);
    return shown;
}
