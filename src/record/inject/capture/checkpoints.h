/* Saving what nondeterministic kernels write.
 *
 * Floating-point atomics add up in a different order in each run, so no replay reproduces their
 * results, nor anything that is computed from them. With the program's own results at hand, a
 * verification can put those in place and check all the rest.
 *
 * Which bytes a kernel writes is not known yet. So the GPU hashes each MiB of the program's memory
 * before and after the launch, and those that changed are saved. That waits for the GPU twice. The
 * caller keeps other threads out. */
#pragma once

#include "record/inject/capture/builder.h"

/* Before a call runs, whose captured ops are those of BUILDER from FIRST on. Does nothing unless
 * one of them has such atomics. A checkpoint that the GPU has no room or time for is left out. */
void checkpoint_begin(struct capture_builder *builder, uint32_t first);

/* After that call, on the same thread. Fails if the memory cannot be saved. */
int checkpoint_end(struct capture_builder *builder, struct error *err);

/* After each call, however it went. */
void checkpoint_forget(void);
