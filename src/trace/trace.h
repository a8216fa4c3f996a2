/* A trace in memory: what a program, or a prediction of one, did on its hosts and GPUs.
 *
 * Rows refer to each other by index, NONE for nothing; fields marked `name` are indexes into
 * `names`. An index is also the row's id in SQL. Times are nanoseconds from the trace's origin.
 *
 * A producer makes a trace with trace_new(), appends rows in any order, and calls trace_finish().
 * From then on, and in every loaded trace, all that trace_check() lists holds. Hand-offs and steps
 * are the model's to find (model/graph/steps/steps.h), after trace_finish() and before saving.
 *
 * The values of the enumerations and flags here are stored in files: append, never renumber. */
#pragma once

#include <stdbool.h>

#include "base/array.h"
#include "base/error.h"
#include "base/map.h"
#include "base/names.h"

/* No time lies further than this (three years) from the origin, so sums of a few cannot overflow.
 */
#define TRACE_TIME_LIMIT_NS INT64_C(100000000000000000)

struct process {
    int64_t pid;
    int32_t rank;     /* -1 outside a distributed job */
    uint32_t host;    /* name */
    uint32_t program; /* name */
    uint32_t queues;  /* its ENV_QUEUES; 0 when unset or unknown */
};

/* The hardware queues of a process on each device. More streams than that share them. */
#define ENV_QUEUES "CUDA_DEVICE_MAX_CONNECTIONS"
enum {
    DEFAULT_QUEUES = 8,
    MOST_QUEUES = 32
};

static inline uint32_t process_queues(const struct process *process)
{
    return process->queues ?: DEFAULT_QUEUES;
}

struct thread {
    int64_t tid;
    uint32_t process;
    uint32_t name;
};

/* A GPU as one process sees it. Properties are 0 when unknown. */
struct device {
    int64_t memory_bytes, memory_bytes_per_s, l2_bytes;
    uint32_t process;
    int32_t ordinal; /* the producer's number for it */
    uint32_t gpu; /* equal for devices that are the same physical GPU; below the count of devices */
    uint32_t name;
    uint32_t compute_major, compute_minor, sm_count, copy_engines;
    uint32_t threads_per_sm, blocks_per_sm, registers_per_sm, shared_bytes_per_sm;
};

enum stream_kind {
    STREAM_NON_BLOCKING, /* also when the producer does not say */
    STREAM_BLOCKING,     /* ordered with the legacy stream of its context */
    STREAM_LEGACY,
    STREAM_KINDS
};

struct stream {
    int64_t id, context; /* the producer's numbers */
    uint32_t device;
    int32_t priority; /* lower runs first */
    uint8_t kind;     /* enum stream_kind */
};

enum direction {
    DIRECTION_NONE,
    DIRECTION_HTOD,
    DIRECTION_DTOH,
    DIRECTION_DTOD,
    DIRECTION_HTOH,
    DIRECTION_PEER,
    DIRECTIONS
};

enum {
    SHAPE_PAGEABLE = 1 << 0,     /* the host side of the copy is not pinned */
    SHAPE_COOPERATIVE = 1 << 1,  /* all blocks must be resident together */
    SHAPE_PROGRAMMATIC = 1 << 2, /* may start before its stream's previous kernel ends */
};

/* How an op was launched; 0 where unknown or not applicable. Shared between ops, and free of
 * padding so that shapes compare as bytes. */
struct shape {
    int64_t bytes; /* of a copy or set */
    uint32_t grid[3], block[3], cluster[3];
    uint32_t registers;    /* for each thread */
    uint32_t shared_bytes; /* for each block, static and dynamic */
    int16_t priority;      /* the launch's own, in place of its stream's */
    uint8_t direction;     /* enum direction */
    uint8_t flags;
};

enum op_kind {
    OP_KERNEL,
    OP_COPY,
    OP_SET,
    OP_GRAPH,
    OP_DELAY,
    OP_KINDS
};

enum {
    OP_OUT_OF_ORDER = 1 << 0,  /* its times disagree with its stream's order */
    OP_MIGRATION = 1 << 1,     /* a unified-memory transfer, which is no stream's work */
    OP_STAND_IN = 1 << 2,      /* a replay ran something else in its place */
    OP_SENDS = 1 << 3,         /* a transfer to one peer, where the profile says which side it is */
    OP_BUFFERED = 1 << 4,      /* its peers wait for it, but it ended before they began */
    OP_COMMUNICATION = 1 << 6, /* a communication library's kernel, as its name shows */
    OP_MEETS_PEERS = 1 << 7,   /* one of those that waits for its like on other GPUs */
};

#define NO_CHANNEL UINT16_MAX

/* Work on a GPU. Start from OP_BLANK. */
struct op {
    int64_t start_ns, end_ns;
    int64_t correlation; /* the producer's; 0 for none */
    int64_t alone_ns;    /* its duration when measured with no neighbours; 0 if it never was */
    uint32_t name, stream, shape;
    uint32_t call;       /* that launched it, or NONE */
    uint32_t node;       /* in a graph launch, its place in an order that edges go forward in */
    uint32_t collective; /* shared with its peers on other ranks, or NONE */
    uint32_t step;
    uint32_t stack;   /* at which a node of a graph was captured, or NONE */
    uint16_t channel; /* its hardware queue */
    uint8_t kind;     /* enum op_kind */
    uint8_t flags;
};

#define OP_BLANK                                                                                   \
    ((struct op){.call = NONE,                                                                     \
                 .node = NONE,                                                                     \
                 .collective = NONE,                                                               \
                 .step = NONE,                                                                     \
                 .stack = NONE,                                                                    \
                 .channel = NO_CHANNEL})

/* Whose code a frame runs, from the most telling to the least. */
enum frame_kind {
    FRAME_USER,
    FRAME_LIBRARY,   /* installed, such as transformers */
    FRAME_FRAMEWORK, /* passes the work on to CUDA, as PyTorch does */
    FRAME_SYSTEM,    /* Python's own library, CUDA's runtime, and generated code */
    FRAME_OPERATOR,  /* a framework's operator, such as aten::item, which has no file */
    FRAME_KINDS
};

/* A stack is known by its innermost frame, so stacks share their outer parts (trace/stacks.h). */
struct stack_frame {
    uint32_t caller; /* an earlier frame, or NONE */
    uint32_t file,
        function;  /* names; native code with no line has "MODULE+0xADDRESS" as its file */
    uint32_t line; /* or 0 */
    uint8_t kind;  /* enum frame_kind */
};

/* What a call means for ordering. Without the stream or record that its role needs, a call orders
 * nothing. A wait for an event that was never recorded has no record either. */
enum call_role {
    CALL_OTHER,
    CALL_LAUNCH,       /* of a kernel, copy or set, on `stream` */
    CALL_GRAPH_LAUNCH, /* on `stream`; the ops may name other streams */
    CALL_RECORD,       /* of an event, on `stream` */
    CALL_STREAM_WAIT,  /* `stream` waits for `record` */
    CALL_EVENT_SYNC,   /* the host waits for `record` */
    CALL_STREAM_SYNC,  /* the host waits for `stream` */
    CALL_DEVICE_SYNC,  /* the host waits for the device of `stream`; NONE: for all of its own */
    CALL_EVENT_QUERY,  /* the host saw `record` complete; a query that failed is CALL_OTHER */
    CALL_STREAM_QUERY, /* the host saw `stream` idle */
    CALL_ROLES
};

enum {
    CALL_BLOCKS = 1 << 0,   /* a launch that returned only after its op had ended */
    CALL_DRAINS = 1 << 1,   /* a launch that first waited for its stream's earlier work */
    CALL_INFERRED = 1 << 2, /* its stream or record is a guess */
    CALL_IMPLIED = 1 << 3, /* the program never made it: it stands for order that arose otherwise */
    CALL_HIDES_ORDER = 1 << 4, /* it may make more order than its role says */
    CALL_HOLDS_GIL = 1 << 5,   /* its thread was seen to have Python's GIL in it */
};

/* A call into CUDA on a host thread. Start from CALL_BLANK. */
struct call {
    int64_t start_ns, end_ns;
    int64_t correlation;
    uint32_t name; /* as call_name_canonical() spells it */
    uint32_t thread;
    uint32_t owner;  /* the thread that handed it the work and waits meanwhile, or NONE */
    uint32_t stream; /* of the same process */
    uint32_t record; /* an earlier call, with role CALL_RECORD */
    uint32_t step;
    uint32_t stack; /* its innermost frame, or NONE */
    /* What profiling added between the end of the thread's previous call and the end of this one:
     * measured by weir's recorder, or to be estimated from what another profiler logged there. */
    uint32_t overhead_ns;
    uint16_t framework_events, python_events;
    /* How often the recorder looked at the thread in the gap before this call, and in how many of
     * those samples it held Python's GIL. Both are scaled down if they would not fit. */
    uint8_t gil_samples, gil_held;
    uint8_t role; /* enum call_role */
    uint8_t flags;
};

#define CALL_BLANK                                                                                 \
    ((struct call){.owner = NONE, .stream = NONE, .record = NONE, .step = NONE, .stack = NONE})

/* Where a thread was for a part of a long gap between its calls. */
struct sample {
    int64_t start_ns, end_ns;
    uint32_t thread, stack;
};

/* An NVTX or record_function range. It holds the calls that annotation_holds() says. */
struct annotation {
    int64_t start_ns, end_ns;
    uint32_t name, thread;
};

enum edge_kind {
    EDGE_EVENT,
    EDGE_LEGACY,
    EDGE_HOST,
    EDGE_GRAPH,
    EDGE_INFERRED,
    EDGE_DATA,
    EDGE_KINDS
};

/* Op `dst` waits for op `src`. Producers add the edges inside a graph launch: EDGE_GRAPH, or
 * EDGE_INFERRED for a guess. trace_finish() derives the others from the calls. */
struct edge {
    uint32_t src, dst;
    uint8_t kind; /* enum edge_kind */
};

enum collective_kind {
    COLLECTIVE_UNKNOWN,
    COLLECTIVE_ALL_REDUCE,
    COLLECTIVE_ALL_GATHER,
    COLLECTIVE_REDUCE_SCATTER,
    COLLECTIVE_ALL_TO_ALL,
    COLLECTIVE_BROADCAST,
    COLLECTIVE_REDUCE,
    COLLECTIVE_SEND_RECV, /* also an all-to-all that only NCCL's kernel name describes */
    COLLECTIVE_BARRIER,
    COLLECTIVE_KINDS
};

enum {
    COLLECTIVE_NUMBERED = 1 << 0, /* its sequence is the producer's, and the same on every rank */
};

/* One operation of a communicator, made of one op on each rank that takes part. */
struct collective {
    int64_t sequence;
    int64_t bytes;  /* the larger of one rank's input and output; 0 if unknown */
    uint32_t group; /* name */
    uint32_t ranks; /* that take part, in the trace or not; 0 if unknown */
    uint8_t kind;   /* enum collective_kind */
    uint8_t flags;
};

enum {
    STEP_STEADY = 1 << 0,   /* of its worker's main group, so it counts in step times */
    STEP_CAPTURED = 1 << 1, /* slowed by a capture */
};

/* One turn of a worker's loop. A worker is a thread together with those it hands work to. */
struct step {
    int64_t start_ns, end_ns; /* on the host */
    int64_t idle_ns;          /* before it, while the worker had no request to serve */
    uint32_t name;
    uint32_t thread; /* the worker */
    uint32_t number; /* counts the worker's steps from 0 */
    uint32_t group;  /* equal for steps that do alike work */
    uint8_t flags;
};

static inline bool step_is_typical(const struct step *step)
{
    return (step->flags & (STEP_STEADY | STEP_CAPTURED)) == STEP_STEADY;
}

/* Records that were dropped, repaired or guessed. `kind` is a snake_case word. */
struct anomaly {
    int64_t count;
    uint32_t kind, detail; /* names */
};

struct meta {
    uint32_t key, value; /* names */
};

/* Keys of `meta` that readers act on. */
#define META_PRODUCER "producer"   /* record, simulate, replay, pytorch, xla or nsys */
#define META_ORIGIN_NS "origin_ns" /* time 0, in nanoseconds since 1970 */
#define META_OVERHEAD "overhead"   /* "measured" in call.overhead_ns; "none"; absent: unknown */
/* What recording adds to a kernel's time on the GPU. */
#define META_OP_OVERHEAD_NS "op_overhead_ns"
/* The start of the meta key that holds the UUID of the GPU with some `device.gpu`. */
#define META_GPU_UUID "gpu_uuid."
#define META_CUT "cut" /* present when the end is missing; says why */
/* When a capture began and ceased to hold the program up. A copy without the capture keeps them. */
#define META_CAPTURE_FROM_NS "capture_from_ns"
#define META_CAPTURE_UNTIL_NS "capture_until_ns"

struct excerpt_step {
    uint32_t representative; /* the step that stands for it, which may be itself */
    uint32_t weight;         /* how many it stands for */
};

/* What a trace stands for that was cut out of a longer one (model/sim/excerpt.h). Never stored. */
struct excerpt {
    const struct trace *whole;        /* borrowed; NULL in any other trace */
    ARRAY(struct excerpt_step) steps; /* for each step */
};

struct trace {
    struct names names;
    ARRAY(struct meta) meta;
    ARRAY(struct anomaly) anomalies;
    ARRAY(struct process) processes;
    ARRAY(struct thread) threads;
    ARRAY(struct device) devices;
    ARRAY(struct stream) streams;
    ARRAY(struct shape) shapes; /* shape 0 is all zeros */
    ARRAY(struct collective) collectives;
    ARRAY(struct step) steps;
    ARRAY(struct stack_frame) frames;
    ARRAY(struct call) calls;             /* by start_ns, which is the order of issue */
    ARRAY(struct op) ops;                 /* by start_ns */
    ARRAY(struct annotation) annotations; /* by start_ns, the longer first */
    ARRAY(struct sample) samples;         /* by thread, then start_ns; disjoint */
    ARRAY(struct edge) edges;             /* by dst, then src; distinct */
    struct map shape_index, frame_index;

    struct excerpt excerpt;
    struct capture *capture; /* owned; NULL without one (trace/capture/capture.h) */
    char *capture_damage;    /* owned; why the file's capture could not be loaded, or NULL */
};

/* An empty trace for the caller to free. */
struct trace *trace_new(void);

/* The same, but with the names, shapes, frames, anomalies and collectives of OTHER at their
 * indexes, so that rows can be copied from that as they are. */
struct trace *trace_new_like(const struct trace *other);

/* Accepts NULL or a partly built trace. */
void trace_free(struct trace *trace);

/* Sorts the rows, keeping the order of ties, renumbers the references to them, derives the edges
 * and checks the result. A launch with no stream gets its op's. O(n log n); may be repeated. */
int trace_finish(struct trace *trace, struct error *err);

/* Fails unless every index is in range, every enumeration known, every interval forwards and
 * within TRACE_TIME_LIMIT_NS, the rows sorted, each op's call a launch of the op's process, each
 * call's stream and owner of its own process, each record earlier than its waits, and each edge
 * within one launch from a lower node to a higher. */
int trace_check(const struct trace *trace, struct error *err);

/* The index of an equal shape, added if new. */
uint32_t trace_add_shape(struct trace *trace, const struct shape *shape);

/* Adds COUNT to the anomaly KIND, which keeps its first DETAIL. A COUNT of 0 does nothing. */
void trace_add_anomaly(struct trace *trace, const char *kind, int64_t count, const char *detail);

/* The count of the anomaly KIND; 0 if there is none. */
int64_t trace_anomaly_count(const struct trace *trace, const char *kind);

/* Sets or replaces a value. */
void trace_set_meta(struct trace *trace, const char *key, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* NULL when KEY is absent. */
const char *trace_meta(const struct trace *trace, const char *key);

/* Reads the two times of META_CAPTURE_FROM_NS and META_CAPTURE_UNTIL_NS; false without them. */
bool trace_capture_times(const struct trace *trace, int64_t *from_ns, int64_t *until_ns);

/* The index of the first call that starts at or after TIME_NS; the count if none does. */
uint32_t trace_call_at(const struct trace *trace, int64_t time_ns);

/* The trace that TRACE is an excerpt of, or else itself. */
static inline const struct trace *trace_whole(const struct trace *trace)
{
    return trace->excerpt.whole ?: trace;
}

/* How often the work of STEP, which may be NONE, counts in a total over the whole trace. */
static inline uint32_t step_weight(const struct trace *trace, uint32_t step)
{
    return step < trace->excerpt.steps.count ? trace->excerpt.steps.items[step].weight : 1;
}

static inline const char *trace_name(const struct trace *trace, uint32_t name)
{
    return names_get(&trace->names, name);
}

static inline const struct device *trace_stream_device(const struct trace *trace, uint32_t stream)
{
    return &trace->devices.items[trace->streams.items[stream].device];
}

static inline const char *trace_op_name(const struct trace *trace, uint32_t op)
{
    return trace_name(trace, trace->ops.items[op].name);
}

static inline uint32_t op_process(const struct trace *trace, const struct op *op)
{
    return trace_stream_device(trace, op->stream)->process;
}

static inline uint32_t op_gpu(const struct trace *trace, const struct op *op)
{
    return trace_stream_device(trace, op->stream)->gpu;
}

/* Whether OP is part of a collective, or any kernel of a communication library. */
static inline bool op_communicates(const struct op *op)
{
    return op->collective != NONE || op->flags & OP_COMMUNICATION;
}

/* The same, but only for those kernels that are known to wait for their peers. */
static inline bool op_is_collective(const struct op *op)
{
    return op->collective != NONE || op->flags & OP_MEETS_PEERS;
}

bool trace_has_collectives(const struct trace *trace);

static inline bool call_launches(const struct call *call)
{
    return call->role == CALL_LAUNCH || call->role == CALL_GRAPH_LAUNCH;
}

/* Whether CALL is a synchronisation or a successful query. */
static inline bool call_waits(const struct call *call)
{
    return call->role >= CALL_EVENT_SYNC && call->role <= CALL_STREAM_QUERY;
}

/* The thread that CALL works for: its owner, else its own. */
static inline uint32_t call_worker(const struct call *call)
{
    return call->owner != NONE ? call->owner : call->thread;
}

/* Whether CALL starts inside RANGE, on its thread or on behalf of it. */
static inline bool annotation_holds(const struct annotation *range, const struct call *call)
{
    return (call->thread == range->thread || call->owner == range->thread) &&
           call->start_ns >= range->start_ns && call->start_ns < range->end_ns;
}

/* The words that SQL and JSON use for the enumerations. */
extern const char *const stream_kind_names[STREAM_KINDS];
extern const char *const direction_names[DIRECTIONS];
extern const char *const op_kind_names[OP_KINDS];
extern const char *const call_role_names[CALL_ROLES];
extern const char *const edge_kind_names[EDGE_KINDS];
extern const char *const collective_kind_names[COLLECTIVE_KINDS];
