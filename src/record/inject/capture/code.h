/* The cubins that the program has loaded, and which of them a kernel comes from. CUPTI names no
 * handle when it shows a cubin, and names can collide: Triton gives many kernels the same one. */
#pragma once

#include <cupti.h>

#include "record/inject/capture/chunk_writer.h"

struct cubin {
    struct spooled_blob code;
    struct names variables;
    struct map varying; /* has the hash of the name of each kernel with floating-point atomics */
    uint64_t kernels;   /* the sum of their names' hashes */
    uint32_t id;        /* CUPTI's */
    _Atomic bool unloaded;
};

/* For CUPTI's resource callbacks. They call no driver function. */
void code_loaded(const CUpti_ModuleResourceData *module);
void code_unloading(const CUpti_ModuleResourceData *module);

/* Fails if a cubin could not be kept. */
int code_check(struct error *err);

/* Around a call that may load a module: if it has, that is MODULE, or the module of KERNEL. */
void code_await(void);
void code_tie_module(CUmodule module);
void code_tie_kernel(CUfunction kernel);

/* The mangled name of KERNEL, which here and below may be a CUkernel. NULL if it has none. */
const char *kernel_name(CUfunction kernel);

/* Its function and module in the current context, which this loads if need be. */
bool kernel_resolve(CUfunction kernel, CUfunction *function, CUmodule *module);

/* Whether any loaded cubin has a kernel called NAME. */
bool code_has(const char *name);

/* The cubin of MODULE, which has a kernel called NAME. It lives for ever. NULL if it was not seen,
 * or cannot be told from another. */
const struct cubin *code_find(CUmodule module, const char *name);

/* Whether the kernel of CUBIN called NAME has instructions whose results may vary from run to run.
 */
bool code_varies(const struct cubin *cubin, const char *name);

/* Goes up when a module is unloaded, as its handles may then come back as another's. */
uint32_t code_epoch(void);
