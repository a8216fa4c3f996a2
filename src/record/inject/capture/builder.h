/* A capture while it is being made: launches become its captured ops. The caller keeps other
 * threads out.
 */
#pragma once

#include "record/inject/capture/code.h"
#include "record/inject/capture/launch_params.h"
#include "record/inject/capture/memory.h"
#include "record/inject/capture/uploads.h"

/* Start from a zeroed one, with `memory`, `context` and an empty capture in `manifest`. */
struct capture_builder {
    struct memory *memory; /* borrowed */
    CUcontext context;     /* the captured one */
    struct manifest manifest;
    upload_array uploads;
    struct map chunks;                  /* the chunk file's to the capture's */
    struct map functions;               /* by handle and the epoch of the code */
    struct map modules;                 /* by handle */
    ARRAY(const struct cubin *) cubins; /* for each module */
    bool has_collectives;
    int64_t checkpoint_bytes, hashed_bytes; /* what its checkpoints have cost */
};

/* Whether PARAMS can be added before its call runs. If not, that call will load its kernel's
 * module, which CUPTI would not show if a callback did. */
bool launch_params_is_ready(const struct launch_params *params);

/* Adds PARAMS, whose op goes on STREAM, with the captured context current. If its call has RUN, the
 * variables of a module that is new may have been changed already. It may wait for the GPU. */
int capture_builder_add(struct capture_builder *builder, const struct launch_params *params,
                        uint32_t correlation, CUstream stream, bool run, struct error *err);

/* Whether the results of a FUNCTION of the capture may vary from run to run. */
bool capture_builder_function_varies(const struct capture_builder *builder, uint32_t function);

/* Adds the regions, and writes the manifest to PATH. */
int capture_builder_close(struct capture_builder *builder, const char *path, struct error *err);

/* Leaves BUILDER zeroed. */
void capture_builder_free(struct capture_builder *builder);
