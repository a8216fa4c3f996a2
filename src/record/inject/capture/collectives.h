/* Saving what collectives receive, so that a replay can deliver it with no peers.
 *
 * The GPU cannot be waited for here: a collective may wait for a peer that waits for a later launch
 * of this process. So a copy to pinned memory follows the kernel on its stream, and is saved once
 * it is seen to be over. Until then the captured op is opaque, and it stays so if anything fails.
 */
#pragma once

#include "record/inject/capture/builder.h"
#include "record/inject/local.h"

/* The calling thread is launching the opaque CAPTURED_OP on STREAM, perhaps for NCCL. This and the
 * last function need the session's lock. */
int collective_note(struct capture_builder *builder, uint32_t captured_op, CUstream stream,
                    struct error *err);

/* NCCL has launched all that LOCAL's calls need. It takes the lock. */
void collectives_save(struct local *local);

/* At the end of a capture. If its context is current and IDLE, saves the copies that are left. Call
 * it without that to forget them, which makes no CUDA call. */
int collectives_close(struct capture_builder *builder, bool idle, struct error *err);
