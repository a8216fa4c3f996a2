/* Where the time of a trace went, within a scope: what `weir report` shows and `weir compare`
 * compares. Times are totals over the scope, as the trace has them. */
#pragma once

#include <math.h>

#include "model/analysis/breakdown/scope.h"
#include "model/analysis/critical_path/explanation.h"
#include "model/analysis/sites/costs.h"

enum work_category {
    WORK_COMPUTE,
    WORK_COPY, /* and sets */
    WORK_COMMUNICATION,
    WORKS
};

/* Within the scope's time, whoever launched the ops. */
struct usage {
    uint32_t ops;
    int64_t busy_ns, idle_ns;
    int64_t work_ns[WORKS];
    int64_t overlap_ns; /* with another stream of the GPU running too */
};

struct stream_usage {
    uint32_t stream;
    struct usage usage;
};

struct gpu_usage {
    uint32_t device;    /* the first in the scope that is this GPU */
    uint32_t processes; /* that have work on it */
    /* The time that its figures cover, and the steps in that. These are the scope's, but the ranks
     * of a job start and end at different times, and each has only that of its own steps. */
    int64_t time_ns;
    double turns;
    struct usage usage;
    int64_t peer_wait_ns;          /* of the communication that compute does not hide */
    bool lacks_peers;              /* so that some waiting counts as transfer */
    int64_t hidden_ns[WORKS];      /* of copies and communication, behind compute */
    int64_t idle_cause_ns[CAUSES]; /* these add up to the idle time */
    /* Ops that follow one of another stream, and those of them that had to wait for it. */
    uint32_t switches, ordered_switches;
    ARRAY(struct stream_usage) streams; /* those with work, the busiest first */
};

/* The communication that no compute runs beside. */
static inline int64_t gpu_exposed_ns(const struct gpu_usage *gpu)
{
    return gpu->usage.work_ns[WORK_COMMUNICATION] - gpu->hidden_ns[WORK_COMMUNICATION];
}

/* A GPU's streams hardly ever overlap, and because each waits for the one before. */
bool gpu_is_serial(const struct gpu_usage *gpu);
bool gpu_is_chain(const struct gpu_usage *gpu);

/* What the critical path consists of. The first parts are those of enum work_category. */
enum path_part {
    PART_GPU_LATENCY = WORKS, /* from one op to the next */
    PART_HOST_WORK,           /* between calls */
    PART_HOST_CALLS,
    PART_HOST_LATENCY, /* from a launch to its op, and from an op's end to the host's waking */
    PART_UNKNOWN,
    PART_OTHER_RANKS, /* outside the scope's rank */
    PARTS
};

extern const char *const part_names[PARTS];

enum pace_setter {
    PACE_GPU,
    PACE_BOTH,
    PACE_HOST,
    PACE_OTHER_RANKS,
    PACE_UNKNOWN,
    PACES
};

extern const char *const pace_names[PACES];

struct named_total {
    const char *name; /* lives as long as the breakdown and its trace */
    int64_t count, time_ns;
    int64_t bytes;   /* of copies */
    int64_t idle_ns; /* of the GPU, from a blocking call to the first op launched after it */
};
typedef ARRAY(struct named_total) tally_array; /* by time, the longest first */

struct time_distribution {
    uint32_t count;
    int64_t total_ns, p50_ns, p95_ns, p99_ns, max_ns;
};

/* The collectives of one kind. */
struct transfer_total {
    uint32_t count;
    uint32_t incomplete; /* those whose time includes waiting, as peers are missing */
    int64_t time_ns;
    double bus_bytes, sized_ns; /* of those whose size is known */
};

/* The bus bandwidth; NAN if no size is known. */
static inline double transfer_bytes_per_s(const struct transfer_total *total)
{
    return total->sized_ns > 0 ? total->bus_bytes / total->sized_ns * 1e9 : NAN;
}

enum lateness {
    LATE_COMPUTE,
    LATE_COPY,
    LATE_HOST, /* its GPU idles, waiting for its host */
    LATE_UNKNOWN,
    LATENESSES
};

extern const char *const lateness_names[LATENESSES];

struct straggler {
    uint32_t process;
    uint32_t collectives; /* that it joined last */
    int64_t wait_ns;      /* from the first rank's joining to its own, over those */
    enum lateness reason;
    int64_t excess_ns; /* of that, in a step, over the median of the other GPUs */
};

struct breakdown {
    const struct trace *trace; /* borrowed */
    struct scope scope;
    struct summary summary; /* of the whole trace */
    struct time_distribution steps;
    double steps_per_s;
    double job_steps_per_s; /* the same, but a step that all ranks make together counts once */
    enum pace_setter pace;
    ARRAY(struct gpu_usage) gpus;

    int64_t path_ns[PARTS]; /* these add up to the scope's time */
    tally_array path_ops[WORKS], path_calls;
    tally_array path_ranges; /* by the innermost range; "" outside all */

    /* From the op that an op follows to its start, by whether that is on its own stream. */
    struct time_distribution gaps_within, gaps_across;

    /* Ops that were ready and had to wait, by the cause: from CAUSE_QUEUE on. */
    struct named_total held[CAUSES];

    tally_array ops;        /* by name */
    tally_array ranges;     /* the ops launched inside each, at any depth */
    tally_array all_ranges; /* the same over the whole trace */
    tally_array pageable_copies, blocking_calls;
    struct transfer_total transfers[COLLECTIVE_KINDS];
    uint32_t collectives;               /* of several ranks */
    ARRAY(struct straggler) stragglers; /* the worst first */

    /* All are empty for a trace without stacks. The last two tables are by site and name. */
    struct site *sites; /* of each stack */
    struct site_table lines, library_lines, operators;
    struct site_table blocking_sites, pageable_sites;
    /* By "FILE in FUNCTION", which outlasts an edit as a line does not: cost_in_step_ns(). */
    tally_array functions;
    struct names function_names;

    struct names labels; /* of ranges: their names, with `*` for a number that counts steps */
};

enum breakdown_depth {
    BREAKDOWN_PACE, /* only the fields up to `path_ns` */
    BREAKDOWN_DETAILED,
};

/* Breaks down TRACE, which must outlive the result. The caller owns that. TRACE is MODEL's, or
 * another that ran on the same GPUs. O(n log n). */
struct breakdown *breakdown_of_trace(const struct trace *trace, const struct model *model,
                                     const struct scope_options *options,
                                     enum breakdown_depth depth, struct error *err);

static inline struct breakdown *
breakdown_new(const struct model *model, const struct scope_options *options, struct error *err)
{
    return breakdown_of_trace(model->trace, model, options, BREAKDOWN_DETAILED, err);
}

/* Accepts NULL. */
void breakdown_free(struct breakdown *breakdown);

/* The GPU that PROCESS has to itself, or NULL. */
const struct gpu_usage *breakdown_gpu_of(const struct breakdown *breakdown, uint32_t process);

/* How long STRAGGLER keeps the others waiting in one of the job's steps. */
static inline double straggler_step_wait_ns(const struct breakdown *breakdown,
                                            const struct straggler *straggler)
{
    const struct scope *scope = &breakdown->scope;

    return (double)straggler->wait_ns *
           (scope->steps.count ? (double)scope->workers / scope->steps.count : 1);
}

/* The mean time of the scope's steps; 0 if it has none. */
static inline int64_t breakdown_step_ns(const struct breakdown *breakdown)
{
    const struct time_distribution *steps = &breakdown->steps;

    return steps->count ? llround((double)steps->total_ns / steps->count) : 0;
}

/* The host's part of the critical path. */
static inline int64_t breakdown_host_ns(const struct breakdown *breakdown)
{
    const int64_t *path_ns = breakdown->path_ns;

    return path_ns[PART_HOST_WORK] + path_ns[PART_HOST_CALLS] + path_ns[PART_HOST_LATENCY];
}

static inline int64_t breakdown_time_ns(const struct breakdown *breakdown)
{
    return scope_length_ns(&breakdown->scope, &breakdown->scope.time);
}

/* The scope's time for each step of a worker: less than a step if the scope is a range. */
static inline double breakdown_per_step_ns(const struct breakdown *breakdown)
{
    return (double)breakdown_time_ns(breakdown) / breakdown->scope.turns;
}
