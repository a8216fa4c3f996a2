/* Times the steps of one or more workers, as the PyTorch programs do and with the same JSON. */
#pragma once

#include "base/json.h"
#include "workloads/gpu.h"
#include "workloads/options.h"
#include "workloads/workers.h"

/* The arrays are shared with forked workers. */
struct step_timing {
    struct run_options run;
    int workers;
    int64_t *starts_ns, *ends_ns; /* [workers][rounds], on the monotonic clock */
    int64_t *steps_ns;            /* [workers][rounds][steps], between step ends on the GPU */
};

void timing_open(struct step_timing *timing, const struct run_options *run, int workers);

/* Accepts a zeroed one. */
void timing_close(struct step_timing *timing);

struct step_runner {
    void (*step)(void *context);
    void *context;
    struct gpu_stream *stream;  /* where a step's work ends */
    struct worker_group *group; /* waits at its barrier before each round; NULL for a lone worker */
    int worker;
};

/* Warms up, then times the rounds. The host waits once a round, and events time the single steps,
 * so measuring never stops the host from running ahead. Errors stick, as in gpu.h. */
int timing_measure(struct step_timing *timing, const struct step_runner *runner);

/* The figures of some workers. A round lasts until the last of them ends. */
struct step_figures {
    const struct step_timing *timing;
    int first, count; /* the workers */
    double step_ns, steps_per_s;
    int64_t p50_ns, p95_ns, p99_ns;
};

void figures_compute(struct step_figures *figures, const struct step_timing *timing, int first,
                     int count);

/* Prints one line to stdout. */
void figures_print(const struct step_figures *figures);

/* Writes members of the object that is open. */
void figures_write(const struct step_figures *figures, struct json *json);
