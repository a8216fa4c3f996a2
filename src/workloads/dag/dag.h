/* A seeded graph of GPU operations over streams, whose result the CPU can compute.
 *
 * Nodes are listed in issue order, and read and write whole buffers, which are reused once freed.
 * Every value reaches the result, and a node waits only where nothing else orders it after a node
 * that it conflicts with. So each wait is needed. This file and its code use no CUDA. */
#pragma once

#include <stdbool.h>

#include "base/array.h"
#include "base/error.h"

enum {
    DAG_STREAMS_MAX = 32
};

enum dag_shape {
    DAG_SHAPE_RANDOM,  /* kernels, uploads and copies, with many values alive at once */
    DAG_SHAPE_CHAIN,   /* each kernel reads the last one's result, on another stream */
    DAG_SHAPE_PAIRS,   /* a hand-over from every stream to every other */
    DAG_SHAPE_JOINS,   /* kernels on two streams feed one on a third */
    DAG_SHAPE_UPLOADS, /* write, read, write, read on a staging buffer */
    DAG_SHAPE_ALL,
};

enum dag_bug {
    DAG_BUG_WAIT,    /* leaves out one wait */
    DAG_BUG_STAGING, /* leaves out the wait that keeps a staging buffer's second write back */
    DAG_BUG_NONE,
};

struct dag_options {
    uint32_t seed;
    enum dag_shape shape;
    enum dag_bug bug;
    int streams; /* 2 to DAG_STREAMS_MAX, or 0 for a seeded number from 8 */
    int nodes;   /* the length of a chain and the rough size of other shapes; 0 for a default */
    int devices; /* stream i is on device i mod this */
};

enum dag_kind {
    DAG_KERNEL,
    DAG_PINNED_UPLOAD,
    DAG_PAGEABLE_UPLOAD,
    DAG_COPY,
    DAG_DOWNLOAD
};

struct dag_node {
    enum dag_kind kind;
    int stream;
    uint32_t inputs[2], output; /* buffers, or NONE */
    uint32_t first_wait, wait_count;
    bool awaited; /* an event is recorded after it */
};

struct dag_wait {
    uint32_t from, to; /* nodes */
    bool guards_staging;
};

struct dag {
    struct dag_options options;   /* with the defaults filled in */
    ARRAY(struct dag_node) nodes; /* the last downloads the result */
    ARRAY(struct dag_wait) waits;
    ARRAY(int) buffer_devices;
    uint32_t omitted; /* the wait that the bug leaves out, or NONE */
};

/* Fails with STATUS_INPUT if the graph has no place for the bug. Call dag_free() either way. */
int dag_generate(struct dag *dag, const struct dag_options *options, struct error *err);
void dag_free(struct dag *dag);

static inline int dag_stream_device(const struct dag *dag, int stream)
{
    return stream % dag->options.devices;
}

/* Makes a node's output differ from every other node's, and from its own in other steps. */
uint32_t dag_salt(const struct dag *dag, uint32_t node, int step);

/* The buffers of a graph in host memory, each of `words` words, and the result after them. */
struct dag_memory {
    uint32_t *buffers, *result;
    uint32_t words;
};

/* Free `buffers` afterwards. */
int dag_memory_new(struct dag_memory *memory, const struct dag *dag, uint32_t words,
                   struct error *err);

/* Does on the CPU what the node does on the GPU. All nodes in order give the right result. */
void dag_node_apply(const struct dag *dag, uint32_t node, int step, struct dag_memory *memory);

/* Writes what an upload node sends. */
void dag_upload_fill(const struct dag *dag, uint32_t node, int step, uint32_t *to, uint32_t words);
