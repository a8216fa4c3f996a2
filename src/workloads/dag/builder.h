/* Appends nodes to a graph, giving each the buffer and the fewest waits that make it correct.
 *
 * A value is known by the buffer that holds it. */
#pragma once

#include "workloads/dag/dag.h"

/* A vector clock: for each stream, one more than the index of its last node in some set; 0 for
 * none. */
struct stream_clock {
    uint32_t ends[DAG_STREAMS_MAX];
};

struct buffer_uses {
    uint32_t writer;         /* a node */
    struct stream_clock all; /* the writer, and the readers since */
};

/* Start from {.dag = DAG}. */
struct dag_builder {
    struct dag *dag;
    bool reuse_waits; /* a freed buffer is reused even if that takes a wait */
    struct stream_clock streams[DAG_STREAMS_MAX]; /* what each stream's next node comes after */
    ARRAY(struct stream_clock) pasts; /* for each node: itself, and what it comes after */
    ARRAY(struct buffer_uses) buffers;
    index_array freed;
};

/* Each returns the new value. Inputs may be NONE, and a kernel's are first copied to its device if
 * they are on another. */
uint32_t builder_kernel(struct dag_builder *builder, int stream, uint32_t a, uint32_t b);
uint32_t builder_copy(struct dag_builder *builder, int stream, uint32_t value);
uint32_t builder_upload(struct dag_builder *builder, int stream, enum dag_kind kind);

/* Uploads into STAGING again, on the same stream as before. */
void builder_restage(struct dag_builder *builder, uint32_t staging, enum dag_kind kind);

/* Downloads VALUE on the stream that made it. */
void builder_download(struct dag_builder *builder, uint32_t value);

/* Frees the buffer of VALUE, which must have been read. Accepts NONE. */
void builder_release(struct dag_builder *builder, uint32_t value);

void builder_free(struct dag_builder *builder);
