/* The GPU memory to which rewired graphs relocate their temporaries. The caller keeps other threads
 * out. */
#pragma once

#include <cuda.h>

#include "record/plan/wiring.h"

struct scratch;

/* Memory in the current context for what WIRING relocates of OUTLINE. It calls the driver, and may
 * wait for the GPU. NULL on failure. */
struct scratch *scratch_take(const struct outline *outline, const struct wiring *wiring,
                             struct error *err);

/* A graph has no more use for SCRATCH, which may be NULL. It calls no driver function. */
void scratch_release(struct scratch *scratch);

/* Frees the current context's memory that no graph uses. It may wait for the GPU. */
void scratch_trim(void);

/* 0 for NULL. */
CUdeviceptr scratch_base(const struct scratch *scratch);

/* Whether SCRATCH, which may be NULL, can serve for OUTLINE too. If so, it is taken to. */
bool scratch_suits(struct scratch *scratch, const struct outline *outline,
                   const struct wiring *wiring);

/* The size of all that is held. */
int64_t scratch_total_bytes(void);

void scratch_context_destroying(CUcontext context);
