/* What this machine has of what recording and replaying need. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

enum {
    SYSTEM_PROBE_GPUS = 64
};

struct gpu_facts {
    char name[128];
    uint32_t compute_major, compute_minor, sm_count;
    int64_t memory_bytes;
    bool exclusive; /* it admits one process at a time */
};

/* Each error says why its part is missing, and has status 0 if it is not. */
struct system_probe {
    struct error driver;
    int driver_version; /* the newest CUDA that it supports, as 1000 * major + 10 * minor; or 0 */
    uint32_t gpu_count;
    struct gpu_facts gpus[SYSTEM_PROBE_GPUS];

    struct error kernels; /* weir's own, tried on the first GPU */

    struct error cupti;
    char cupti_path[PATH_MAX];
    uint32_t cupti_version; /* of its API */
};

/* Fills a zeroed PROBE. CUPTI is the library to try, or NULL to ask the loader for one. A driver
 * that hangs or crashes is a finding like any other. It forks, so call it
 * with no other threads and before any use of CUDA. */
void system_probe_make(struct system_probe *probe, const char *cupti);

/* Two parts of that, to be called only in a child process (base/child.h). The first fills in the
 * driver's version and the GPUs. The second fails unless a stand-in runs on the first GPU. */
int driver_probe_gpus(struct system_probe *probe, struct error *err);
int driver_probe_kernel(struct error *err);
