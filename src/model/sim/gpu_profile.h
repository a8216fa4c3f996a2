/* What things cost on a kind of GPU and its host: measured by `weir calibrate`, or guessed. */
#pragma once

#include <stdio.h>

#include "base/cpu_contention.h"
#include "base/warnings.h"
#include "trace/trace.h"

struct gpu_profile {
    char name[128]; /* of the GPU */
    bool measured;  /* on this kind of GPU, not guessed */

    /* Host time in a call. */
    int64_t launch_ns, record_ns, stream_wait_ns;
    int64_t graph_launch_ns, graph_launch_node_ns; /* for the call, and more for each node */
    int64_t round_trip_ns; /* to launch an empty kernel on an idle GPU and synchronise */
    int64_t contention_ns; /* added to a launch by each other thread that is launching too */

    /* GPU time beyond what the kernels hold. */
    int64_t kernel_gap_ns;      /* between one-block kernels on one stream */
    int64_t wide_kernel_gap_ns; /* the same for kernels that fill the GPU */
    int64_t graph_gap_ns;       /* between the nodes of a chain in a graph */
    int64_t hop_ns;             /* between kernels on two streams, through an event */
    int64_t time_slice_ns;      /* a process's time on a shared GPU */
    int64_t idle_turn_ns;       /* how long a process keeps the GPU with nothing to run */
    int64_t switch_ns;          /* between two time slices */

    int64_t launch_queue_depth; /* launches that a stream takes before the host blocks */

    int64_t memory_bytes_per_s; /* read plus written */
    int64_t upload_bytes_per_s, download_bytes_per_s;
    int64_t duplex_bytes_per_s; /* both directions together */
    int64_t pageable_upload_bytes_per_s, pageable_download_bytes_per_s;
    int64_t copy_latency_ns;

    struct cpu_contention host; /* no built-in profile has it */
};

/* The profile that ships with weir for the GPU NAME. For any other GPU, the costs of an H100
 * with what DEVICE says of its memory, and `measured` false. DEVICE may be NULL. */
void gpu_profile_builtin(struct gpu_profile *profile, const char *name,
                         const struct device *device);

/* Reads the `key = value` file of `weir calibrate`. A cost that it leaves out is the built-in one
 * for the GPU that it names. */
int gpu_profile_read(struct gpu_profile *profile, const char *path, struct error *err);

/* Gives PROFILE the figures for its host that TRACE's recorder measured, unless it has its own. */
void gpu_profile_add_host(struct gpu_profile *profile, const struct trace *trace);

/* Writes that file. A figure of 0 or less stands for one that was not measured, and is left out. */
void gpu_profile_write(const struct gpu_profile *profile, FILE *out);
