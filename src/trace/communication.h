/* Which kernels exchange data between GPUs, as far as their names tell. */
#pragma once

#include "trace/trace.h"

/* The kind that the SIZE bytes at NAME mention in any spelling, as "_allgather_base" and
 * "ncclDevKernel_AllGather_RING_LL" do; COLLECTIVE_UNKNOWN if none. */
enum collective_kind collective_kind_find(const char *name, size_t size);

/* The same for a kernel's name, without regard to its template arguments and parameters. */
enum collective_kind kernel_collective_kind(const char *name);

/* Whether the kernel NAME waits for its like on other GPUs. */
bool kernel_meets_peers(const char *name);

/* Sets OP_COMMUNICATION and OP_MEETS_PEERS from the ops' names, in O(n). */
void trace_mark_communication(struct trace *trace);
