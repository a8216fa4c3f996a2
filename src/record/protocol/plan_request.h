/* What the launcher asks to have done with CUDA graphs: a file in the spool folder that every
 * process maps. The plan is a file beside it, and so is each outline that a process leaves. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define PLAN_REQUEST_FILE "plan-request"
#define PLAN_FILE "plan"
#define OUTLINE_FILE_FORMAT "%010d-%010u.outline" /* by pid, and then in order of instantiation */

/* Asks for inject/plan/guard.h, which is installed before any file is read. */
#define ENV_GUARD_DRIVER "WEIR_GUARD_DRIVER"

/* What became of a graph that was instantiated. */
enum graph_fate {
    FATE_REWIRED,
    FATE_UNMATCHED,
    FATE_UNSUPPORTED, /* it has other nodes than kernels, copies and memsets, or the GPU changes it
                       */
    FATE_TEXTURES,    /* its process has textures or surfaces, whose accesses no footprint shows */
    FATE_FAILED,      /* it matched, but the driver refused a change or had no memory */
    GRAPH_FATES
};

struct plan_request {
    bool wants_outlines;

    /* The rest is the processes' to set. */
    _Atomic uint32_t fates[GRAPH_FATES];
    _Atomic uint32_t differing_nodes; /* of rewired graphs: see outline_match() */
    _Atomic uint32_t restored;        /* rewired graphs that went back to their own order */
    _Atomic uint32_t refused_updates; /* of a rewired graph, by one that does not fit the plan */
    _Atomic int64_t added_bytes;      /* the most that one process has held for relocations */
    _Atomic bool keeps_cupti; /* some process cannot end CUPTI, and pays for it in each launch */
    _Atomic bool has_failure;
    char failure[512]; /* the cause of the first FATE_FAILED */
};
