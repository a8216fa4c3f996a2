/* A spool: what the injected library writes for one process, and the launcher turns into a trace.
 *
 * It is a header and then chunks, each SPOOL_CHUNK_BYTES long and filled by one writer through a
 * shared mapping, so that it survives the death of the process. A record counts once its chunk's
 * `used` covers it. Times are CLOCK_REALTIME, as CUPTI's are. Both sides are built together, so
 * this is no public format. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#define SPOOL_MAGIC "weirspl1"
#define SPOOL_SUFFIX ".spool"
#define SPOOL_DELAY_KERNEL "weir_injected_delay"
#define SPOOL_DELAY_CALL "weirDelay"

enum {
    SPOOL_CHUNK_BYTES = 64 << 10, /* also the header's room; a multiple of any page size */
    SPOOL_TEXT_BYTES = 32 << 10,  /* longer names are cut */
    SPOOL_ALWAYS = 0,             /* the window of definitions, which hold in every window */
    SPOOL_PACE_STEPS = 10,
    SPOOL_PACE_STEPS_LEAST = 3,
};

/* CUPTI's numbers for a stream. All zeros stand for none. */
struct spool_place {
    uint32_t context, stream;
};

/* Steady steps as they ran while CUPTI collected nothing, less the time in which a capture followed
 * allocations and changes to graphs. */
struct spool_pace {
    int64_t intervals_ns[SPOOL_PACE_STEPS]; /* a ring, with the latest */
    uint32_t steps;
    uint32_t skipped; /* the calls of the latest that only a capture follows */
};

struct spool_header {
    char magic[8];
    int64_t pid;
    int32_t rank;
    uint32_t queues, cupti_version;
    _Atomic uint32_t opened, drained;  /* the latest windows to have begun, and to be all here */
    _Atomic uint32_t ended;            /* the process left in good order */
    _Atomic uint32_t steps_seen;       /* as far as a window or a capture follows them */
    _Atomic uint32_t steps_done;       /* a window of steps, or of the steady state, is over */
    _Atomic int64_t from_ns, until_ns; /* only calls that start within these count */
    _Atomic uint64_t dropped;          /* records of the window that CUPTI had no room for */
    _Atomic uint64_t untimed;          /* ops without times: unfinished, or their timing was lost */
    _Atomic uint32_t problem_claimed;
    char problem[512]; /* the first reason why recording failed or stopped early */
    char host[64], program[256], cupti_path[1024];
    struct spool_place own_place; /* the stream on which a capture copies memory */
    struct spool_pace pace;
    uint32_t compiling;      /* step after step of the steady state's window loaded GPU code */
    uint32_t python_unknown; /* the process has an interpreter whose frames cannot be read */
    char host_unwatched[64]; /* why the latest capture did not watch the host, or "" */
};

struct spool_chunk {
    _Atomic uint32_t used; /* bytes of records after this */
    uint32_t window;
    int64_t tid; /* of the thread whose calls and ranges these are; 0 for other writers */
    char thread_name[16];
};

enum spool_type {
    SPOOL_NAME = 1,
    SPOOL_DEVICE,
    SPOOL_STREAM,
    SPOOL_GRAPH,
    SPOOL_NODE,
    SPOOL_DEPENDENCY,
    SPOOL_CLONE,
    SPOOL_CALL,
    SPOOL_OP,
    SPOOL_RANGE_BEGIN,
    SPOOL_RANGE_END,
    SPOOL_FRAME,
    SPOOL_SAMPLE,
    SPOOL_NODE_STACK,
    SPOOL_STEP,
    SPOOL_COLLECTIVE,
    SPOOL_OWN_CALL,
    SPOOL_TYPES
};

/* Starts every record. The size is a multiple of 8. A record's `text` ends in a NUL. */
struct spool_record {
    uint16_t type, size;
};

struct spool_name {
    struct spool_record record;
    uint32_t id;
    char text[];
};

struct spool_device {
    struct spool_record record;
    uint32_t ordinal;
    uint64_t uuid[2];
    int64_t memory_bytes, memory_bytes_per_s;
    int32_t l2_bytes, compute_major, compute_minor, sm_count, copy_engines;
    int32_t threads_per_sm, blocks_per_sm, registers_per_sm, shared_bytes_per_sm, unused;
    char text[];
};

struct spool_stream {
    struct spool_record record;
    struct spool_place place;
    uint32_t device;
    int32_t priority;
    uint32_t kind; /* enum stream_kind */
};

/* An instantiated graph. Its nodes and dependencies follow, before any other graph. */
struct spool_graph {
    struct spool_record record;
    uint64_t handle;
    int64_t time_ns;
};

struct spool_node {
    struct spool_record record;
    uint32_t orders_outside; /* it runs host code, or records or awaits something outside */
    uint64_t id;
};

struct spool_dependency {
    struct spool_record record;
    uint32_t programmatic;
    uint64_t from, to;
};

/* Ops name the copies of nodes that instantiation made. */
struct spool_clone {
    struct spool_record record;
    uint64_t id, original;
};

/* A frame of a stack. Its caller comes before it; an id of 0 stands for none. */
struct spool_frame {
    struct spool_record record;
    uint32_t id, caller;
    uint32_t file, function; /* names; native code has its module as its file, and no function */
    uint64_t place;          /* a line, or an address in that module */
};

/* Where a node was added to its graph. */
struct spool_node_stack {
    struct spool_record record;
    uint32_t frame;
    uint64_t node;
};

/* Where a thread was at the end of a part of a gap between its calls. */
struct spool_sample {
    struct spool_record record;
    uint32_t frame;
    int64_t tid, start_ns, end_ns;
};

/* A steady step, where the launcher has asked for their times. The counts are those within it. */
struct spool_step {
    struct spool_record record;
    uint32_t loop;            /* a number for its thread's loop */
    int64_t start_ns, end_ns; /* on the host */
    int64_t duration_ns;      /* on the GPU */
    uint32_t number;          /* in its loop */
    uint32_t launches;        /* of kernels and graphs, by its thread */
    /* Of the whole process, as in inject/live/cost.h. */
    uint32_t calls, switches;
    int64_t spent_ns, nodes;
};

/* Roles beyond enum call_role. */
enum {
    SPOOL_CALL_FORGET = 128, /* the event or graph is destroyed, and its handle may come back */
    SPOOL_CALL_FREE,         /* may wait for the device */
    SPOOL_CALL_UNMODELLED,   /* orders work in a way that a trace cannot say */
    SPOOL_CALL_DELAY,        /* our own launch of an injected delay */
    SPOOL_CALL_HOST_FUNCTION,
    SPOOL_CALL_WRITE_VALUE, /* for these two, the handle stands for an address and a value */
    SPOOL_CALL_WAIT_VALUE,
    SPOOL_CALL_GRAPH_UPLOAD,
};

struct spool_call {
    struct spool_record record;
    uint32_t name;
    int64_t start_ns, end_ns;
    uint64_t handle; /* of its graph or event */
    struct spool_place place;
    uint32_t correlation;
    uint32_t own_ns;  /* spent in writing, from the thread's previous call on */
    uint32_t skipped; /* calls since then that were seen but not written */
    int16_t priority;
    uint8_t role;
    uint8_t shape_flags;
};

/* As in struct call. */
struct spool_gil {
    uint8_t samples, held;
    uint8_t held_in_call;
};

/* A call that has a stack is this longer record. */
struct spool_call_at {
    struct spool_call call;
    uint32_t frame; /* the innermost */
    struct spool_gil gil;
};

struct spool_op {
    struct spool_record record;
    uint32_t name; /* of a kernel */
    int64_t start_ns, end_ns;
    uint64_t node; /* 0 outside a graph */
    struct spool_place place;
    uint32_t device, correlation;
    union {
        struct {
            uint32_t grid[3], shared_bytes;
            uint16_t block[3], registers;
            uint8_t cluster[3];
        };
        int64_t bytes;
    };
    uint16_t channel;
    uint8_t kind, direction, shape_flags;
};

/* What NCCL said of the kernel that has `correlation`, or of those of a graph's `node`. */
struct spool_collective {
    struct spool_record record;
    uint32_t correlation;
    uint64_t node;
    uint64_t communicator;    /* a hash */
    int64_t bytes;            /* as in struct collective, like `ranks` and `kind` */
    uint32_t sequence;        /* the same on all its ranks; 0 if there is no such number */
    int32_t sender, receiver; /* in the communicator, for a transfer with one peer; else -1 */
    uint32_t ranks;
    uint8_t kind;
};

/* The recorder launched an op on a stream of the program's. */
struct spool_own_call {
    struct spool_record record;
    uint32_t correlation;
};

/* A range's end may come from another thread, or never. */
struct spool_range {
    struct spool_record record;
    uint64_t id;
    int64_t time_ns;
    char text[]; /* in a beginning */
};
