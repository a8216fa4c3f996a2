/* The CUDA driver, loaded at run time so that weir also starts on a machine without one. */
#pragma once

#include <cuda.h>
#include <cudaTypedefs.h>
#include <stdbool.h>

#include "base/error.h"

/* Fills `cu` and initialises CUDA, once. Fails with STATUS_MISSING if there is no driver or GPU. */
int driver_open(struct error *err);

/* Only fills `cu`, and makes no CUDA call: for code that runs inside cuInit(). */
int driver_load(struct error *err);

/* A function that the driver is too old for returns CUDA_ERROR_CALL_REQUIRES_NEWER_DRIVER, so only
 * what uses it fails. */
extern struct driver {
#define FUNCTION(name, suffix, version) PFN_##name##_v##version name;
#include "kernels/driver.def"
#undef FUNCTION
} cu;

/* Whether the driver has FUNCTION, a member of `cu`. */
bool driver_has(const void *function);

/* Calls a driver function, as in CU(err, cuCtxSynchronize). Yields 0, or fills ERR and yields -1.
 */
#define CU(err, function, ...)                                                                     \
    ({                                                                                             \
        CUresult result_ = cu.function(__VA_ARGS__);                                               \
        result_ ? (driver_fail(result_, #function, __FILE_NAME__, __LINE__, err), -1) : 0;         \
    })

void driver_fail(CUresult result, const char *function, const char *file, int line,
                 struct error *err);
