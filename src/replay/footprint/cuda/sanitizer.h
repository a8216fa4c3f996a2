/* NVIDIA's Sanitizer API, loaded at run time. It rewrites kernels so that they call the patches of
 * kernels/patches.cu. A process has one, and keeps it. */
#pragma once

#include <stdbool.h>

#include "kernels/driver.h"

/* Loads it, before CUDA starts. Fails with STATUS_MISSING and how to get it. */
int sanitizer_open(struct error *err);

/* Loads the patches into CONTEXT. */
int sanitizer_prepare(CUcontext context, struct error *err);

/* Patches the loaded functions of MODULE. Clears BULK_SEEN if their bulk copies stay unseen. */
int sanitizer_patch(CUmodule module, bool *bulk_seen, struct error *err);

/* Has the later launches of FUNCTION set the struct marks at MARKS. */
int sanitizer_direct(CUfunction function, CUdeviceptr marks, struct error *err);
