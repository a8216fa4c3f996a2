/* One timed run of N decoding workers, each with its own model and stream. */
#pragma once

#include "workloads/timing.h"

struct decode_options {
    struct run_options run;
    struct model_sizes sizes;
    int context;
    int devices; /* worker i uses GPU i mod this */
    bool graph;
};

struct decode_run {
    const struct decode_options *options;
    enum worker_mode kind;
    struct step_timing timing;
    uint32_t *checksums; /* of the tokens that each worker read back */
    struct step_figures total, workers[WORKERS_MAX];
};

/* Runs the workers. Processes must come before any other use of CUDA in the caller. RUN cannot
 * move afterwards; call decode_run_close() whether or not this fails. */
int decode_run_measure(struct decode_run *run, const struct decode_options *options,
                       enum worker_mode kind, int workers, struct error *err);

/* Accepts a zeroed one. */
void decode_run_close(struct decode_run *run);
