/* What a launch or a graph's node is to do, as the driver is told it. */
#pragma once

#include "kernels/driver.h"
#include "record/protocol/manifest.h"

#define OPAQUE_UNREAD "ops of a kind that a capture cannot hold"

/* A zeroed one may be freed. */
struct launch_params {
    uint8_t kind; /* enum captured_op_kind; opaque ones are OPAQUE_UNREAD */
    struct tag tag;

    CUfunction kernel; /* or a CUkernel */
    uint32_t shared_bytes, argument_bytes, attribute_count;
    uint8_t *bytes; /* owned; laid out as a captured op's */

    CUDA_MEMCPY3D copy;
    CUDA_MEMSET_NODE_PARAMS set;
};

/* Fills a zeroed PARAMS from the ARGUMENTS of a call. Returns -1 when out of memory. */
typedef int launch_params_reader(struct launch_params *params, const void *arguments);

/* The reader for the driver's FUNCTION, named without its _ptsz or _ptds; NULL if it has none. */
launch_params_reader *launch_params_reader_of(const char *function);

/* The same for a graph's kernel NODE, whose attributes it reads too. */
int launch_params_of_kernel_node(struct launch_params *params, CUgraphNode node,
                                 const CUDA_KERNEL_NODE_PARAMS *parameters);

/* Where parameter INDEX of KERNEL, which may be a CUkernel, lies in its packed arguments. False if
 * it has no such parameter. */
bool kernel_parameter_find(CUfunction kernel, size_t index, size_t *offset, size_t *size_bytes);

static inline void launch_params_free(struct launch_params *params)
{
    free(params->bytes);
    params->bytes = NULL;
}
