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
};

/* CUPTI's numbers for a stream. All zeros stand for none. */
struct spool_place {
    uint32_t context, stream;
};

struct spool_header {
    char magic[8];
    int64_t pid;
    int32_t rank;
    uint32_t queues, cupti_version;
    _Atomic uint32_t opened, drained;  /* the latest windows to have begun, and to be all here */
    _Atomic uint32_t ended;            /* the process left in good order */
    _Atomic uint32_t steps_seen;       /* under --skip and --steps */
    _Atomic uint32_t steps_done;       /* that window is over */
    _Atomic int64_t from_ns, until_ns; /* only calls that start within these count */
    _Atomic uint64_t dropped;          /* records of the window that CUPTI had no room for */
    _Atomic uint64_t untimed;          /* ops without times: unfinished, or their timing was lost */
    _Atomic uint32_t problem_claimed;
    char problem[512]; /* the first reason why recording failed or stopped early */
    char host[64], program[256], cupti_path[1024];
    struct spool_place own_place; /* the stream on which a capture copies memory */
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

/* Roles beyond enum call_role. */
enum {
    SPOOL_ROLE_FORGET = 128, /* the event is destroyed, and its handle may come back */
    SPOOL_ROLE_FREE,         /* may wait for the device */
    SPOOL_ROLE_UNMODELLED,   /* orders work in a way that a trace cannot say */
    SPOOL_ROLE_DELAY,        /* our own launch of an injected delay */
};

struct spool_call {
    struct spool_record record;
    uint32_t name;
    int64_t start_ns, end_ns;
    uint64_t handle; /* of its graph or event, which a launch may have as an attribute */
    struct spool_place place;
    uint32_t correlation;
    uint32_t own_ns;  /* spent in writing, from the thread's previous call on */
    uint32_t skipped; /* calls since then that were seen but not written */
    int16_t priority;
    uint8_t role;
    uint8_t shape_flags;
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

/* A range's end may come from another thread, or never. */
struct spool_range {
    struct spool_record record;
    uint64_t id;
    int64_t time_ns;
    char text[]; /* in a beginning */
};
