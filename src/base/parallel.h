/* Independent jobs on all cores. */
#pragma once

#include <stddef.h>

#include "base/error.h"

/* The cores that this process may run on. */
size_t cores_count(void);

typedef int parallel_job(void *context, size_t index, struct error *err);

/* Calls JOB for each index below COUNT, on as many threads as this process has cores, and at most
 * THREAD_LIMIT. They have all ended when it returns. After a failure it starts no more jobs, and
 * gives the error of the lowest index that failed. */
int parallel_run(parallel_job *job, void *context, size_t count, size_t thread_limit,
                 struct error *err);
