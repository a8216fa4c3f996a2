/* A program may have several loops, one after another or at once. The main one is that with the
 * most launches, which no change alters as it would a time. The workers are the loops that ran
 * beside it, and steps count while all of those did. */
#include "live/run/timing.h"

#include <math.h>
#include <stdio.h>

#include "base/map.h"
#include "base/number.h"
#include "base/time.h"

enum {
    /* A loop with less than this part of the main one's launches only serves it. */
    MAIN_PER_WORKER = 10
};

struct timing_reader {
    struct timed_run *run;
    struct map loop_index;
    uint32_t spool;
};

static void record_read(void *context, const struct spool_chunk *chunk,
                        const struct spool_record *record)
{
    struct timing_reader *reader = context;
    const struct spool_step *step = (const void *)record;

    (void)chunk;
    if (record->type == SPOOL_DEVICE && !*reader->run->gpu)
        snprintf(reader->run->gpu, sizeof reader->run->gpu, "%s",
                 ((const struct spool_device *)record)->text);
    if (record->type != SPOOL_STEP || step->duration_ns <= 0 ||
        step->duration_ns > TRACE_TIME_LIMIT_NS || step->start_ns < 0 ||
        step->end_ns < step->start_ns)
        return;

    uint32_t index = map_get(&reader->loop_index, reader->spool, step->loop);

    if (index == NONE) {
        index = reader->run->loops.count;
        map_put(&reader->loop_index, reader->spool, step->loop, index);
        array_push(&reader->run->loops, (struct timed_loop){0});
    }
    array_push(&reader->run->loops.items[index].steps, *step);
    reader->run->loops.items[index].launches += step->launches;
}

int timed_run_read(struct timed_run *run, spool_array *spools, struct error *err)
{
    struct timing_reader reader = {.run = run};
    int rc = 0;

    timed_run_free(run);
    for (; !rc && reader.spool < spools->count; reader.spool++)
        rc = spool_visit(&spools->items[reader.spool], SPOOL_ALWAYS, record_read, &reader, err);
    map_free(&reader.loop_index);
    return rc;
}

void timed_run_free(struct timed_run *run)
{
    array_each (loop, &run->loops)
        array_free(&loop->steps);
    array_free(&run->loops);
    *run = (struct timed_run){0};
}

static struct interval loop_extent(const struct timed_loop *loop)
{
    return (struct interval){loop->steps.items->start_ns,
                             loop->steps.items[loop->steps.count - 1].end_ns};
}

static bool loop_works(const struct timed_loop *loop, const struct timed_loop *main,
                       struct interval window)
{
    struct interval extent = loop_extent(loop);

    return loop->launches >= main->launches / MAIN_PER_WORKER && extent.start_ns < window.end_ns &&
           extent.end_ns > window.start_ns;
}

static void worker_add(struct run_timing *timing, const struct timed_loop *loop,
                       struct interval window, time_array *intervals)
{
    uint32_t steps = 0;
    double total_ns = 0;

    array_each (step, &loop->steps) {
        if (step->start_ns < window.start_ns || step->end_ns > window.end_ns)
            continue;
        steps++;
        total_ns += (double)step->duration_ns;
        if (intervals)
            array_push(intervals, step->duration_ns);
        timing->spent_ns += (double)step->spent_ns;
        timing->launches += step->launches;
        timing->nodes += (double)step->nodes;
        timing->calls += step->calls;
        timing->switches += step->switches;
    }
    timing->fewest_steps = timing->summary.workers++ ? MIN(timing->fewest_steps, steps) : steps;
    timing->total_ns += total_ns;
    timing->summary.steps += steps;
    timing->summary.steps_per_s += steps ? (double)steps * NS_PER_S / total_ns : 0;
}

/* The time of MAIN's steps among NUMBERS, which it narrows to those. Backwards if it has none. */
static struct interval window_find(const struct timed_loop *main, struct step_numbers *numbers)
{
    struct interval window = {INT64_MAX, 0};
    struct step_numbers found = {UINT32_MAX, 0};

    array_each (step, &main->steps) {
        if (step->number < numbers->first || step->number > numbers->last)
            continue;
        window = (struct interval){MIN(window.start_ns, step->start_ns), step->end_ns};
        found = (struct step_numbers){MIN(found.first, step->number), step->number};
    }
    *numbers = found;
    return window;
}

struct run_timing run_timing_of(const struct timed_run *run, struct step_numbers numbers,
                                time_array *intervals)
{
    struct run_timing timing = {.summary.span_ns = run->elapsed_ns, .numbers = numbers};
    const struct timed_loop *main = run->loops.items;

    if (!main)
        return timing;
    array_each (loop, &run->loops)
        main = loop->launches > main->launches ? loop : main;

    struct interval window = window_find(main, &timing.numbers);

    array_each (loop, &run->loops) {
        if (loop_works(loop, main, window)) {
            window.start_ns = MAX(window.start_ns, loop_extent(loop).start_ns);
            window.end_ns = MIN(window.end_ns, loop_extent(loop).end_ns);
        }
    }
    array_each (loop, &run->loops)
        if (loop_works(loop, main, window))
            worker_add(&timing, loop, window, intervals);
    timing.window_ns = window.end_ns - window.start_ns;
    timing.summary.step_ns = llround(timing.total_ns / MAX(timing.summary.steps, 1));
    return timing;
}
