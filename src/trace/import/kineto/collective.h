/* What PyTorch logs with a collective's kernel, since 2024: its process group, its number in that
 * group, its size, and the peer of a send or a receive. */
#pragma once

#include "trace/import/kineto/event.h"
#include "trace/trace.h"

/* A send or a receive whose own rank is not known yet, as the header may follow the events. */
struct kineto_transfer {
    uint32_t collective, stream;
    int32_t peer;
    bool sends;
};

typedef ARRAY(struct kineto_transfer) transfer_array;

/* If EVENT names a process group, gives OP, which has its name and stream, a collective of its own.
 * collectives_match() joins those later. */
void kineto_collective_add(struct trace *trace, const struct kineto_event *event, struct op *op,
                           transfer_array *transfers);

/* Puts the transfers from one rank to another in a group of their own, such as "0 [0, 1, 2] 1->2".
 */
void kineto_transfers_name(struct trace *trace, const transfer_array *transfers);
