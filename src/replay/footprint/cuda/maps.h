/* The part of a pass that finds what kernels touch through tensor maps, where no patch sees it. */
#pragma once

#include "replay/footprint/code.h"
#include "replay/footprint/cuda/poison_probe.h"
#include "replay/footprint/descriptor.h"

struct maps {
    const struct trace *trace;
    const struct code *code;
    struct descriptor_layout layout;
    shift_array to_program, to_here; /* between the program's addresses and this process's */
    bool bulk_seen;                  /* by the patches; for the caller to set */
    bool any_used, cramped;          /* a kernel had a descriptor; its probes had no room */

    mem_access_array found;
    index_array unprobed; /* captured ops that await their probes, in order */
    uint32_t probed;      /* how many of those have had them */
    uint32_t
        seen_at; /* the first access that the patches saw of the captured op that is being probed */

    struct poison_probe probe;
    operand_array operands; /* of the latest kernel */
    mem_access_array ranges, written;
};

/* Fills zeroed MAPS. */
void maps_open(struct maps *maps, const struct trace *trace, const struct code *code,
               const struct loaded_capture *loaded, struct access_marker *marker);

/* Takes in the kernel CAPTURED_OP, which has just run and left the MARKED accesses. */
int maps_observe(struct maps *maps, uint32_t captured_op, const mem_access_array *marked,
                 struct error *err);

/* In a second run of the captured ops: launches the kernel CAPTURED_OP, and gives it its probes if
 * it awaits them. SEEN has what the patches saw in the first, settled. */
int maps_probe(struct maps *maps, uint32_t captured_op, const mem_access_array *seen,
               struct error *err);

/* Appends all that is known by now. */
void maps_give(struct maps *maps, mem_access_array *mem_accesses);
