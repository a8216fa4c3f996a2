/* Moves ranges and steps from the recording's times to a run's.
 *
 * Each thread's calls, and those made on its behalf, are anchors whose place is known in both. A
 * time between two anchors keeps its share of the distance, so ranges keep their calls and their
 * nesting. */
#include <math.h>

#include "base/number.h"
#include "model/sim/run_trace/writer.h"

struct anchor {
    /* The starts of the first and last recorded call that it stands for, and the end of that. */
    int64_t first_ns, last_ns, end_ns;
    struct interval now;
};
typedef ARRAY(struct anchor) anchor_array;

static int anchor_compare(const void *left, const void *right)
{
    return COMPARE(((const struct anchor *)left)->first_ns,
                   ((const struct anchor *)right)->first_ns);
}

static void anchor_absorb(struct anchor *anchor, const struct anchor *other)
{
    anchor->first_ns = MIN(anchor->first_ns, other->first_ns);
    anchor->last_ns = MAX(anchor->last_ns, other->last_ns);
    anchor->end_ns = MAX(anchor->end_ns, other->end_ns);
    anchor->now.start_ns = MIN(anchor->now.start_ns, other->now.start_ns);
    anchor->now.end_ns = MAX(anchor->now.end_ns, other->now.end_ns);
}

/* Sorts the anchors and joins those of one recorded call. Several helpers may work at once, so
 * each anchor then gets the latest end before it and the earliest start after it. */
static void track_settle(anchor_array *anchors)
{
    struct anchor *items = anchors->items;
    uint32_t kept = 0;

    array_sort(anchors, anchor_compare);
    array_each (anchor, anchors) {
        if (kept && items[kept - 1].first_ns == anchor->first_ns)
            anchor_absorb(&items[kept - 1], anchor);
        else
            items[kept++] = *anchor;
    }
    anchors->count = kept;
    for (uint32_t i = 1; i < kept; i++) {
        uint32_t back = kept - i;

        items[i].end_ns = MAX(items[i].end_ns, items[i - 1].end_ns);
        items[i].now.end_ns = MAX(items[i].now.end_ns, items[i - 1].now.end_ns);
        items[back - 1].now.start_ns = MIN(items[back - 1].now.start_ns, items[back].now.start_ns);
    }
}

/* The anchor of each new call: a graph launch may stand for many recorded ones. */
static struct anchor *anchors_new(const struct run_writer *writer)
{
    const struct trace *trace = writer->trace;
    struct anchor *anchors = zeroed_new(trace->calls.count, sizeof *anchors);

    for (uint32_t i = 0; i < trace->calls.count; i++) {
        struct interval now = {trace->calls.items[i].start_ns, trace->calls.items[i].end_ns};

        anchors[i] = (struct anchor){INT64_MAX, INT64_MIN, INT64_MIN, now};
    }
    for (uint32_t i = 0; i < writer->graph->commands.count; i++) {
        const struct command *command = &writer->graph->commands.items[i];
        const struct call *source = writer_source(writer, command);
        uint32_t call = writer->calls[i];

        /* An implicit record may stand beside a call of another time or thread. */
        if (source && call != NONE &&
            (command->kind == COMMAND_LAUNCH || !(command->flags & COMMAND_IMPLICIT)))
            anchor_absorb(&anchors[call], &(struct anchor){source->start_ns, source->start_ns,
                                                           source->end_ns, anchors[call].now});
    }
    return anchors;
}

static void tracks_fill(anchor_array *tracks, const struct run_writer *writer)
{
    struct anchor *anchors = anchors_new(writer);

    for (uint32_t i = 0; i < writer->trace->calls.count; i++) {
        const struct call *call = &writer->trace->calls.items[i];

        if (anchors[i].first_ns == INT64_MAX)
            continue;
        array_push(&tracks[call->thread], anchors[i]);
        if (call->owner != NONE)
            array_push(&tracks[call->owner], anchors[i]);
    }
    for (uint32_t i = 0; i < writer->trace->threads.count; i++)
        track_settle(&tracks[i]);
    free(anchors);
}

/* The number of anchors that start before TIME_NS. */
static uint32_t track_place(const anchor_array *anchors, int64_t time_ns)
{
    return LEADING(anchors->count, anchors->items[at].first_ns < time_ns);
}

/* TIME_NS, kept between the first PLACE anchors and the others. */
static int64_t time_move(const anchor_array *anchors, uint32_t place, int64_t time_ns)
{
    if (!place)
        return anchors->items[0].now.start_ns - MAX(anchors->items[0].first_ns - time_ns, 0);

    const struct anchor *before = &anchors->items[place - 1], *after = before + 1;

    if (place == anchors->count)
        return before->now.end_ns + MAX(time_ns - before->end_ns, 0);
    if (time_ns >= after->first_ns || before->now.end_ns >= after->now.start_ns)
        return after->now.start_ns;
    if (time_ns <= before->end_ns)
        return before->now.end_ns;

    double share = (double)(time_ns - before->end_ns) / (double)(after->first_ns - before->end_ns);

    return MIN(before->now.end_ns +
                   llround(share * (double)(after->now.start_ns - before->now.end_ns)),
               after->now.start_ns);
}

/* Moves an interval, so that it holds the anchors whose calls it held all of. Returns false if it
 * has vanished into a graph launch. */
static bool interval_move(const anchor_array *anchors, int64_t *start_ns, int64_t *end_ns)
{
    uint32_t first = track_place(anchors, *start_ns), end = track_place(anchors, *end_ns);
    bool cut_start = first && anchors->items[first - 1].last_ns >= *start_ns;
    bool cut_end = end && anchors->items[end - 1].last_ns >= *end_ns;

    end -= cut_end;
    *start_ns = time_move(anchors, first, *start_ns);
    *end_ns = time_move(anchors, end, *end_ns);
    *end_ns = MAX(*start_ns, *end_ns);
    return first < end || !(cut_start || cut_end);
}

/* A thread that makes no calls keeps pace with the busiest of its process. NULL if none does. */
static const anchor_array *track_for(const anchor_array *tracks, const uint32_t *busiest,
                                     const struct trace *trace, uint32_t thread)
{
    uint32_t chosen = tracks[thread].count ? thread : busiest[trace->threads.items[thread].process];

    return chosen == NONE ? NULL : &tracks[chosen];
}

static void ranges_move(struct run_writer *writer, const anchor_array *tracks,
                        const uint32_t *busiest)
{
    struct trace *trace = writer->trace;
    uint32_t *next_copy = indexes_new(trace->threads.count);

    for (uint32_t i = writer->recorded->threads.count; i < trace->threads.count; i++) {
        if (writer->origins[i] != NONE) {
            next_copy[i] = next_copy[writer->origins[i]];
            next_copy[writer->origins[i]] = i;
        }
    }
    array_each (range, &writer->recorded->annotations) {
        for (uint32_t thread = range->thread; thread != NONE; thread = next_copy[thread]) {
            const anchor_array *anchors = track_for(tracks, busiest, trace, thread);
            struct annotation moved = {range->start_ns, range->end_ns, range->name, thread};

            if (anchors && interval_move(anchors, &moved.start_ns, &moved.end_ns))
                array_push(&trace->annotations, moved);
        }
    }
    free(next_copy);
}

/* A worker without calls has only its ops to go by. */
static void steps_move(struct trace *trace, const anchor_array *tracks)
{
    array_each (step, &trace->steps) {
        if (tracks[step->thread].count) {
            interval_move(&tracks[step->thread], &step->start_ns, &step->end_ns);
        } else {
            step->start_ns = TRACE_TIME_LIMIT_NS;
            step->end_ns = -TRACE_TIME_LIMIT_NS;
        }
    }
    array_each (op, &trace->ops) {
        struct step *step = op->step == NONE ? NULL : &trace->steps.items[op->step];

        if (step && !tracks[step->thread].count) {
            step->start_ns = MIN(step->start_ns, op->start_ns);
            step->end_ns = MAX(step->end_ns, op->end_ns);
        }
    }
    array_each (step, &trace->steps)
        if (step->start_ns > step->end_ns)
            step->start_ns = step->end_ns = 0;
}

void writer_add_ranges(struct run_writer *writer)
{
    struct trace *trace = writer->trace;
    anchor_array *tracks = zeroed_new(trace->threads.count, sizeof *tracks);
    uint32_t *busiest = indexes_new(trace->processes.count);

    tracks_fill(tracks, writer);
    for (uint32_t i = 0; i < trace->threads.count; i++) {
        uint32_t *most = &busiest[trace->threads.items[i].process];

        if (tracks[i].count > (*most == NONE ? 0 : tracks[*most].count))
            *most = i;
    }
    steps_move(trace, tracks);
    ranges_move(writer, tracks, busiest);
    for (uint32_t i = 0; i < trace->threads.count; i++)
        array_free(&tracks[i]);
    free(tracks);
    free(busiest);
}
