#include "workloads/timing.h"

#include <math.h>
#include <string.h>

#include "base/child.h"
#include "base/number.h"
#include "base/stats.h"
#include "base/time.h"

void timing_open(struct step_timing *timing, const struct run_options *run, int workers)
{
    size_t rounds = (size_t)workers * run->rounds;

    *timing = (struct step_timing){.run = *run, .workers = workers};
    timing->starts_ns = shared_new(sizeof(int64_t) * rounds * (2 + run->steps));
    timing->ends_ns = timing->starts_ns + rounds;
    timing->steps_ns = timing->ends_ns + rounds;
}

void timing_close(struct step_timing *timing)
{
    shared_free(timing->starts_ns);
}

static void step_run(const struct step_runner *runner, CUevent end)
{
    range_open("step");
    runner->step(runner->context);
    GPU(runner->stream->gpu, cuEventRecord, end, runner->stream->handle);
    range_close();
}

/* MARKS has an event for the start, and one for the end of each step. */
static void round_run(struct step_timing *timing, const struct step_runner *runner, int round,
                      CUevent *marks)
{
    struct workload_gpu *gpu = runner->stream->gpu;
    size_t slot = (size_t)runner->worker * timing->run.rounds + round;
    int steps = timing->run.steps;

    if (runner->group && workers_barrier(runner->group, gpu->err))
        return;
    range_open("timed");
    timing->starts_ns[slot] = time_now_ns();
    GPU(gpu, cuEventRecord, marks[0], runner->stream->handle);
    for (int step = 0; step < steps && !gpu_status(gpu); step++)
        step_run(runner, marks[step + 1]);
    stream_finish(runner->stream);
    timing->ends_ns[slot] = time_now_ns();
    range_close();
    for (int step = 0; step < steps; step++) {
        float elapsed_ms;

        if (!GPU(gpu, cuEventElapsedTime, &elapsed_ms, marks[step], marks[step + 1]))
            timing->steps_ns[slot * steps + step] = llround((double)elapsed_ms * NS_PER_MS);
    }
}

int timing_measure(struct step_timing *timing, const struct step_runner *runner)
{
    struct workload_gpu *gpu = runner->stream->gpu;
    CUevent *marks = gpu_host_memory(gpu, (timing->run.steps + 1) * sizeof *marks);

    if (!marks)
        return -1;
    for (int i = 0; i <= timing->run.steps; i++)
        marks[i] = gpu_event(gpu, CU_EVENT_DEFAULT);
    range_open("warmup");
    for (int step = 0; step < timing->run.warmup && !gpu_status(gpu); step++)
        step_run(runner, marks[0]);
    stream_finish(runner->stream);
    range_close();
    for (int round = 0; round < timing->run.rounds && !gpu_status(gpu); round++)
        round_run(timing, runner, round, marks);
    return gpu_status(gpu);
}

static double round_step_ns(const struct step_figures *figures, int round)
{
    const struct step_timing *timing = figures->timing;
    int64_t start_ns = INT64_MAX, end_ns = 0;

    for (int worker = figures->first; worker < figures->first + figures->count; worker++) {
        start_ns = MIN(start_ns, timing->starts_ns[worker * timing->run.rounds + round]);
        end_ns = MAX(end_ns, timing->ends_ns[worker * timing->run.rounds + round]);
    }
    return (double)(end_ns - start_ns) / timing->run.steps;
}

void figures_compute(struct step_figures *figures, const struct step_timing *timing, int first,
                     int count)
{
    size_t each = (size_t)timing->run.rounds * timing->run.steps, steps = each * count;
    int64_t *sorted = zeroed_new(steps, sizeof *sorted);

    memcpy(sorted, timing->steps_ns + first * each, steps * sizeof *sorted);
    times_sort(sorted, steps);
    *figures = (struct step_figures){.timing = timing,
                                     .first = first,
                                     .count = count,
                                     .p50_ns = times_percentile(sorted, steps, 0.50),
                                     .p95_ns = times_percentile(sorted, steps, 0.95),
                                     .p99_ns = times_percentile(sorted, steps, 0.99)};
    free(sorted);
    for (int round = 0; round < timing->run.rounds; round++)
        figures->step_ns += round_step_ns(figures, round) / timing->run.rounds;
    figures->steps_per_s = (double)count * NS_PER_S / figures->step_ns;
}

void figures_print(const struct step_figures *figures)
{
    printf("%.1f steps/s, %.3f ms a step (p50 %.3f, p95 %.3f, p99 %.3f)\n", figures->steps_per_s,
           figures->step_ns / NS_PER_MS, (double)figures->p50_ns / NS_PER_MS,
           (double)figures->p95_ns / NS_PER_MS, (double)figures->p99_ns / NS_PER_MS);
}

void figures_write(const struct step_figures *figures, struct json *json)
{
    json_integer(json, "steps", figures->timing->run.steps);
    json_integer(json, "step_ns", llround(figures->step_ns));
    json_real(json, "steps_per_s", figures->steps_per_s);
    json_integer(json, "step_p50_ns", figures->p50_ns);
    json_integer(json, "step_p95_ns", figures->p95_ns);
    json_integer(json, "step_p99_ns", figures->p99_ns);
    json_open_array(json, "rounds_ns");
    for (int round = 0; round < figures->timing->run.rounds; round++)
        json_integer(json, NULL, llround(round_step_ns(figures, round)));
    json_close_array(json);
}
