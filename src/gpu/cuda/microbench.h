/* Short experiments on a GPU, for the costs that a replay needs and for `weir calibrate`. */
#pragma once

#include "gpu/cuda/gpu_context.h"

enum {
    MICROBENCH_STAMPS = 16384,
    /* Long enough for the GPU to have fetched the next launch by the end of this one. */
    MICROBENCH_HOLD_NS = 4000,
};

struct microbench {
    struct gpu_context gpu;
    CUstream streams[2];
    CUevent event;
    struct stamp *stamps; /* where microbench_collect() leaves them */
    int64_t opens_ns;     /* on the host's clock: the last gate held at least until then */
    int64_t queued_ns;    /* when the last microbench_collect() was called */
};

/* As gpu_context_open(). */
int microbench_open(struct microbench *bench, int ordinal, struct error *err);

/* Holds the first stream for as long as it usually takes to queue CALLS calls behind it. */
int microbench_gate(struct microbench *bench, uint32_t calls, struct error *err);

/* Launches WORK on one of the streams, with the stamp at INDEX. */
int microbench_launch(struct microbench *bench, int stream, const struct work *work, uint32_t index,
                      struct error *err);

/* Waits for the GPU, and fetches the first COUNT stamps. */
int microbench_collect(struct microbench *bench, uint32_t count, struct error *err);

/* Makes a CUDA graph of COUNT launches of WORK in a row. The caller destroys it. */
int microbench_build_graph(struct microbench *bench, const struct work *work, uint32_t count,
                           CUgraphExec *graph, struct error *err);

/* How the launches of a chain follow each other. */
enum chain_link {
    LINK_STREAM,
    LINK_GRAPH,
    LINK_EVENT, /* on alternate streams */
};

/* Typical times of one launch in a chain. */
struct chain {
    int64_t period_ns;  /* from its start to the next one's */
    int64_t stamped_ns; /* between its own stamps */
    int64_t call_ns;    /* on the host; not for LINK_GRAPH */
};

/* Runs a chain of COUNT stand-ins WORK, from 3 to 512, all queued before the first starts. */
int microbench_time_chain(struct microbench *bench, const struct work *work, uint32_t count,
                          enum chain_link link, struct chain *chain, struct error *err);

/* The time of each of COUNT transfers WORK in a row. With OPPOSITE, as many of those run beside. */
int microbench_time_transfer(struct microbench *bench, const struct work *work,
                             const struct work *opposite, uint32_t count, int64_t *each_ns,
                             struct error *err);
