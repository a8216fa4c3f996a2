/* Taking programmatic dependent launch away from one launch. */
#pragma once

#include <cuda.h>
#include <stdbool.h>

/* Clears the attribute in CONFIG until pdl_restore(). Returns false, and changes nothing, unless it
 * is on this thread's stack: elsewhere it may be read-only, or be in use by another thread. */
bool pdl_clear(const CUlaunchConfig *config);

/* Each ends this thread's pdl_clear(), if it has one. The first is for the end of that launch, and
 * the second for the start of any call: CUPTI may have kept the end from us. */
void pdl_restore(void);
void pdl_forget(void);
