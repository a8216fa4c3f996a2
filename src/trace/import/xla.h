/* The trace JSON of XLA's profiler, which JAX and TensorFlow write. It is a Chrome trace as
 * PyTorch's is, so kineto/ reads the document and hands its events on from the first that shows
 * the file to be XLA's. */
#pragma once

#include "trace/import/builder.h"
#include "trace/import/kineto/event.h"

/* Start from {.builder = BUILDER}, whose only process is the profile's. */
struct xla {
    struct import_builder *builder;
    struct map gpus; /* from the pid that a GPU is drawn as to its ordinal */
    bool detected;
};

/* Takes a metadata event, which sets XLA->detected if it names a device or a host as XLA does. */
void xla_label_add(struct xla *xla, const struct kineto_event *event);

/* Takes a complete event with accepted times. */
void xla_event_add(struct xla *xla, const struct kineto_event *event, int64_t start_ns,
                   int64_t end_ns);

void xla_free(struct xla *xla);
