/* One spool on its way into a trace: what the parts of the conversion share. Until all spools are
 * in, the trace's times count from 1970. */
#pragma once

#include "base/text.h"
#include "base/time.h"
#include "base/warnings.h"
#include "record/convert/stacks.h"
#include "record/convert/topologies.h"
#include "record/protocol/control.h"
#include "record/protocol/manifest.h"
#include "record/protocol/reader.h"
#include "trace/trace.h"

/* CUPTI's GPU times can be a little off on the host's clock. */
#define CLOCK_SLACK_NS (20 * NS_PER_US)

/* A GPU's UUID to its `device.gpu`, over all spools. */
struct gpu_numbers {
    struct map by_uuid;
    uint32_t count;
};

struct known_device {
    struct device device;
    uint64_t uuid[2];
    uint32_t index; /* in the trace, or NONE until it is used */
};

struct known_stream {
    struct spool_stream described;
    uint32_t index; /* the same */
};

struct seen_call {
    struct spool_call call;
    uint32_t thread, serial;
    uint32_t frame; /* the spool's id, or 0 */
    struct spool_gil gil;
};

/* A range's beginning or end. */
struct seen_mark {
    uint64_t id;
    int64_t time_ns;
    uint32_t name, thread; /* NONE in an end */
};

/* A launch or upload of an executable graph, and that graph's previous launch or NONE. */
struct relaunch {
    uint32_t call, previous;
};

/* Counts for `anomaly`. */
struct loss_counts {
    int64_t unsound, callless, placeless, unmodelled, unfinished_ranges, reordered, untied;
    int64_t host_functions, value_waits;
    int addr2line_errno;
};

struct source {
    struct trace *trace;
    struct gpu_numbers *gpus;
    const struct control *control;
    struct spool_file *spool;
    struct manifest *manifest; /* of the window, perhaps another process's; or NULL */
    uint32_t process;
    uint32_t first_call, first_op; /* its rows are the trace's from these on */
    struct loss_counts losses;
    int64_t watch_ns; /* what this program pays for a call that is only watched */

    struct map names, devices, streams, threads; /* the spool's ids to indexes */
    ARRAY(struct known_device) known_devices;
    ARRAY(struct known_stream) known_streams;
    ARRAY(struct seen_call) seen_calls;
    ARRAY(struct seen_mark) seen_marks;
    ARRAY(struct spool_sample) seen_samples;
    struct topologies topologies;
    struct spool_stacks stacks;

    struct map launches;           /* correlation to call */
    struct map launch_attributes;  /* call to its shape's flags and priority */
    struct map stuck;              /* the correlation ids that name a thread and not a call */
    struct map unclaimed;          /* an id that no call has to the number of its kernels */
    ARRAY(struct spool_op) strays; /* ops with stuck ids */
    index_array frees;             /* calls that may have waited for the device */
    index_array delay_calls;
    ARRAY(struct op) delay_ops; /* that are yet to be tied to those */
    graph_launch_array graph_launches;
    graph_op_array graph_ops;
    ARRAY(struct relaunch) relaunches;
    ARRAY(struct spool_collective) seen_collectives;
    struct map collectives; /* (node, correlation) to one of those */
    struct map own_calls;   /* has the correlation ids of the recorder's own ops */
};

/* definitions.c: takes in a record that describes a name, device, stream or graph. */
void source_define(struct source *source, const struct spool_record *record);

/* The trace's name for the spool's ID; "" if that was lost. */
uint32_t source_name(const struct source *source, uint32_t id);

/* The trace's stream or thread, added on first use. DEVICE serves for a stream that was never
 * described. */
uint32_t source_stream(struct source *source, struct spool_place place, uint32_t device);
uint32_t source_thread(struct source *source, const struct spool_chunk *chunk);

/* calls.c: adds the calls that were seen, with each wait bound to its record; and the ranges. */
void source_add_calls(struct source *source);
void source_add_ranges(struct source *source);

/* calls.c: after the last op; adds the samples too. Until this, a call's stack is one of `stacks`.
 */
void source_add_stacks(struct source *source);

/* ops.c: adds an op, once the calls are in; and after the last, finds the frees that waited. */
void source_add_op(struct source *source, const struct spool_op *seen);
void source_settle_frees(struct source *source);

/* ops.c: adds a sound op that CALL launched; or one whose call cannot be told. */
void source_add_tied(struct source *source, const struct spool_op *seen, uint32_t call);
void source_add_untied(struct source *source, const struct spool_op *seen);

/* ops.c: after the last op, adds to each graph launch's overhead that of its nodes. */
void source_charge_graphs(struct source *source);

/* relaunches.c: appends the calls that order each graph's launches. They are out of order, so
 * this comes after all else. */
void source_order_relaunches(struct source *source);

/* A call of no length that the program never made. */
static inline struct call call_implied(struct trace *trace, const char *name, enum call_role role,
                                       uint32_t thread, int64_t time_ns)
{
    struct call call = CALL_BLANK;

    call.start_ns = call.end_ns = time_ns;
    call.name = names_add(&trace->names, name);
    call.thread = thread;
    call.role = role;
    call.flags = CALL_IMPLIED;
    return call;
}

/* pace.c: notes the pace of the first process that has one. */
void source_add_pace(struct source *source);

/* strays.c: after the last op, adds the strays. */
void source_add_strays(struct source *source);

/* collectives.c: takes in a record; and after the last op, gives NCCL's kernels their collectives.
 */
void source_define_collective(struct source *source, const struct spool_collective *record);
void source_add_collectives(struct source *source);

/* delays.c: after the last op, adds the delays. */
void source_add_delays(struct source *source);

/* captured_ops.c: after all ops, moves the manifest's capture into the trace if it is this
 * process's. */
void source_add_captured_ops(struct source *source);

/* Once the trace is finished and counts from ORIGIN_NS: puts the captured ops in order. A capture
 * that is not sound is dropped, with a warning. */
void captured_ops_settle(struct trace *trace, const struct manifest *manifest, int64_t origin_ns,
                         struct warnings *warnings);

/* The manifest's capture, if it is this process's and has not been moved yet; or NULL. */
static inline struct capture *source_capture(const struct source *source)
{
    const struct manifest *manifest = source->manifest;

    return manifest && manifest->pid == source->spool->header.pid ? manifest->capture : NULL;
}

static inline bool source_is_stuck(const struct source *source, uint32_t correlation)
{
    return map_get(&source->stuck, correlation, 0) != NONE;
}

static inline bool call_is_kernel(const struct trace *trace, const struct call *call)
{
    return call->role == CALL_LAUNCH && text_ends(trace_name(trace, call->name), "Kernel");
}

/* Whether a time can be one of CLOCK_REALTIME in this century. */
static inline bool time_is_sound(int64_t time_ns)
{
    return time_ns > 0 && time_ns < INT64_MAX / 2;
}
