#include "shake/holds.h"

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
    /* Each round of runs holds every stream once, in its first runs, and then tries the tactics. */
    ROUND_RUNS = 10,
    STREAM_RUNS_LIMIT = 7,
};

enum tactic {
    HOLD_COPIES,
    HOLD_SINGLES,
    HOLD_HOSTS,
    HOLD_HALF,
    TACTICS
};

int terrain_survey(struct terrain *terrain, const struct trace *trace)
{
    struct map by_id = {0};
    int rc = array_reserve(&terrain->tracks, trace->streams.count);
    struct track *tracks = terrain->tracks.items;
    uint32_t kept = 0;

    terrain->trace = trace;
    if (rc)
        return -1;
    array_each (stream, &trace->streams)
        tracks[terrain->tracks.count++] = (struct track){.stream = stream->id};
    array_each (call, &trace->calls)
        if (!rc && call_launches(call) && call->stream != NONE)
            rc = array_push(&tracks[call->stream].calls, array_index(&trace->calls, call));
    for (uint32_t i = 0; i < terrain->tracks.count; i++) {
        struct track track = tracks[i];
        uint32_t twin = map_get(&by_id, track.stream, 0);

        if (twin == NONE && track.calls.count) {
            rc = rc ? rc : map_put(&by_id, track.stream, 0, kept);
            tracks[kept++] = track;
        } else if (twin != NONE && track.calls.count > tracks[twin].calls.count) {
            array_free(&tracks[twin].calls);
            tracks[twin] = track;
        } else {
            array_free(&track.calls);
        }
    }
    terrain->tracks.count = kept;
    map_free(&by_id);
    array_each (step, &trace->steps)
        if (!rc && step->thread == trace->steps.items[0].thread)
            rc = array_push(&terrain->steps_ns, step->start_ns);
    return rc;
}

void terrain_free(struct terrain *terrain)
{
    array_each (track, &terrain->tracks)
        array_free(&track->calls);
    array_free(&terrain->tracks);
    array_free(&terrain->steps_ns);
}

/* A delay takes a queue for kernels also on a stream that only copies. */
int terrain_has_own_queues(const struct terrain *terrain)
{
    const struct trace *trace = terrain->trace;
    struct map owners = {0};
    int own = terrain->tracks.count <= process_queues(trace->processes.items);

    for (uint32_t i = 0; own > 0 && i < trace->ops.count; i++) {
        const struct op *op = &trace->ops.items[i];
        uint32_t device = trace->streams.items[op->stream].device;
        uint32_t owner = map_get(&owners, device, op->channel);

        if (owner != NONE)
            own = owner == op->stream;
        else if (map_put(&owners, device, op->channel, op->stream))
            own = -1;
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

/* Launches of a track: those from index `first` up to `end`. */
struct stretch {
    uint32_t first, end;
};

/* All of STRETCH, as long as the budget allows; or a part of it, if it has too many launches. */
static int track_hold(hold_array *holds, const struct track *track, struct stretch stretch,
                      bool on_host, struct random *random)
{
    uint32_t count = stretch.end - stretch.first;
    int64_t launches = MIN(count, STREAM_BUDGET_NS / SHORTEST_NS);
    int64_t most_ns = MIN(STREAM_BUDGET_NS / launches, LONGEST_NS);
    struct hold hold = {.stream = track->stream, .on_host = on_host};

    hold.duration_ns = duration_draw(random, MAX(most_ns / 4, SHORTEST_NS), most_ns);
    hold.first = 1 + stretch.first + random_below(random, count - launches + 1);
    hold.last = hold.first + launches - 1;
    return holds->count < STREAMS_LIMIT ? array_push(holds, hold) : 0;
}

static struct stretch track_whole(const struct track *track)
{
    return (struct stretch){0, track->calls.count};
}

/* What TRACK launches in PART of PARTS equal shares of the steps; all of it, if that is nothing. */
static struct stretch track_part(const struct terrain *terrain, const struct track *track,
                                 uint32_t part, uint32_t parts)
{
    const time_array *steps_ns = &terrain->steps_ns;
    uint64_t steps = steps_ns->count;
    int64_t from_ns = part ? steps_ns->items[steps * part / parts] : INT64_MIN;
    int64_t to_ns = part + 1 < parts ? steps_ns->items[steps * (part + 1) / parts] : INT64_MAX;
    struct stretch stretch = {0, 0};

    array_each (call, &track->calls) {
        stretch.first += terrain->trace->calls.items[*call].start_ns < from_ns;
        stretch.end += terrain->trace->calls.items[*call].start_ns < to_ns;
    }
    return stretch.first < stretch.end ? stretch : track_whole(track);
}

/* A stream that is held alone is overtaken by all that does not wait for it, so holding each in
 * turn flips every pair of unordered ops. Two that are held together can hide each other's races;
 * so those that have to share RUN, of RUNS, are held in different steps while there are enough. */
static int turn_hold(hold_array *holds, const struct terrain *terrain, uint32_t run, uint32_t runs,
                     struct random *random)
{
    uint32_t count = terrain->tracks.count, *order = indexes_new(count);
    uint32_t parts = MAX(MIN(terrain->steps_ns.count, DIVIDE_UP(count, runs)), 1);
    int rc = order ? 0 : -1;

    for (uint32_t i = 0; !rc && i < count; i++) {
        uint32_t other = random_below(random, i + 1);

        order[i] = order[other];
        order[other] = i;
    }
    random->state += run;
    for (uint32_t i = run, turn = 0; !rc && i < count; i += runs, turn++) {
        const struct track *track = &terrain->tracks.items[order[i]];

        rc = track_hold(holds, track, track_part(terrain, track, turn % parts, parts), false,
                        random);
    }
    free(order);
    return rc;
}

static int half_hold(hold_array *holds, const struct terrain *terrain, bool on_host,
                     struct random *random)
{
    uint32_t left = terrain->tracks.count, wanted = (left + 1) / 2;

    array_each (track, &terrain->tracks) {
        bool chosen = random_below(random, left--) < wanted;

        wanted -= chosen;
        if (chosen && track_hold(holds, track, track_whole(track), on_host, random))
            return -1;
    }
    return 0;
}

static bool is_copy(const struct trace *trace, uint32_t call)
{
    return text_starts(trace_name(trace, trace->calls.items[call].name), "cudaMemcpy");
}

/* About SHARE of the launches, or of the COPIES among them, each for a time of its own. */
static int singles_hold(hold_array *holds, const struct terrain *terrain, bool copies, double share,
                        struct random *random)
{
    uint32_t candidates = 0, first = holds->count;

    array_each (track, &terrain->tracks)
        array_each (call, &track->calls)
            candidates += !copies || is_copy(terrain->trace, *call);
    share = MIN(share, SINGLES_LIMIT / 4.0 / MAX(candidates, 1));
    array_each (track, &terrain->tracks) {
        array_each (call, &track->calls) {
            int64_t turn = 1 + array_index(&track->calls, call);

            if ((copies && !is_copy(terrain->trace, *call)) || random_real(random) >= share ||
                holds->count - first == SINGLES_LIMIT / 2)
                continue;

            int64_t duration_ns =
                duration_draw(random, copies ? LONGEST_NS / 10 : SHORTEST_NS, LONGEST_NS);

            if (array_push(holds, (struct hold){duration_ns, track->stream, turn, turn, false}))
                return -1;
        }
    }
    return 0;
}

int holds_plan(hold_array *holds, const struct terrain *terrain, uint64_t seed, uint32_t number)
{
    uint32_t place = number % ROUND_RUNS;
    uint32_t stream_runs = MIN(terrain->tracks.count, STREAM_RUNS_LIMIT);
    /* The runs of a round that hold streams draw the same order of them. */
    struct random random = {hash_mix(seed) + hash_mix(number - (place < stream_runs ? place : 0))};

    holds->count = 0;
    if (place < stream_runs)
        return turn_hold(holds, terrain, place, stream_runs, &random);

    enum tactic tactic =
        (number / ROUND_RUNS * (ROUND_RUNS - stream_runs) + place - stream_runs) % TACTICS;
    int rc = 0;

    if (tactic == HOLD_HALF || tactic == HOLD_HOSTS)
        rc = half_hold(holds, terrain, tactic == HOLD_HOSTS, &random);
    else if (tactic == HOLD_COPIES)
        rc = singles_hold(holds, terrain, true, 0.75, &random);
    /* Single ops also stand in where a tactic finds nothing to hold. */
    if (!rc && (!holds->count || tactic == HOLD_HOSTS))
        rc = singles_hold(holds, terrain, false, 1.0 / 3, &random);
    return rc;
}

uint32_t hold_call(const struct hold *hold, const struct terrain *terrain)
{
    array_each (track, &terrain->tracks)
        if (track->stream == hold->stream)
            return track->calls.items[hold->first - 1];
    return NONE;
}

int holds_to_rules(const hold_array *holds, struct rules *rules, struct error *err)
{
    array_each (hold, holds) {
        struct rule *rule = rules_add(rules, hold->duration_ns, err);

        if (!rule || rules_require(rules, CONDITION_STREAM, hold->stream, NULL, err) ||
            (hold->on_host && rules_require(rules, CONDITION_KERNEL, 0, "*", err)))
            return -1;
        rule->first = hold->first;
        rule->last = hold->last;
        rule->on_host = hold->on_host;
    }
    return 0;
}

int64_t holds_total_ns(const hold_array *holds)
{
    int64_t total_ns = 0;

    array_each (hold, holds)
        total_ns += hold->duration_ns * (hold->last - hold->first + 1);
    return total_ns;
}

struct hold_text hold_show(const struct hold *hold)
{
    struct hold_text shown;
    char last[24] = "";

    if (hold->last != hold->first)
        snprintf(last, sizeof last, "-%" PRId64, hold->last);
    snprintf(shown.text, sizeof shown.text, "%sstream:%" PRId64 "=%" PRId64 "us@%" PRId64 "%s",
             hold->on_host ? "host&kernel:*&" : "", hold->stream, hold->duration_ns / NS_PER_US,
             hold->first, last);
    return shown;
}
