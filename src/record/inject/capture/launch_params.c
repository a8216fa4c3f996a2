#include "record/inject/capture/launch_params.h"

#include <cupti.h>
#include <string.h>

#include "base/number.h"
#include "base/text.h"

_Static_assert(sizeof(CUlaunchAttribute) == ATTRIBUTE_BYTES, "attributes are stored as they are");

/* The attributes that say how a kernel runs. The others name events, or are a task's. */
static const CUlaunchAttributeID kept_attributes[] = {
    CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW,
    CU_LAUNCH_ATTRIBUTE_COOPERATIVE,
    CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
    CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE,
    CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN,
    CU_LAUNCH_ATTRIBUTE_PREFERRED_CLUSTER_DIMENSION,
    CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
};

_Static_assert(LENGTH(kept_attributes) <= ATTRIBUTE_LIMIT, "a captured op has room for all");

/* The driver gives no count of parameters: it fails past the last. */
bool kernel_parameter_find(CUfunction kernel, size_t index, size_t *offset, size_t *size_bytes)
{
    const char *name;

    return !(cu.cuFuncGetName(&name, kernel)
                 ? cu.cuKernelGetParamInfo((CUkernel)kernel, index, offset, size_bytes)
                 : cu.cuFuncGetParamInfo(kernel, index, offset, size_bytes));
}

/* Returns their packed size. */
static size_t parameters_pack(uint8_t *packed, CUfunction kernel, void *const *parameters)
{
    size_t end = 0, offset, size;

    for (size_t i = 0; kernel_parameter_find(kernel, i, &offset, &size); i++) {
        if (packed)
            memcpy(packed + offset, parameters[i], size);
        end = MAX(end, offset + size);
    }
    return end;
}

static int kernel_read(struct launch_params *params, const CUDA_KERNEL_NODE_PARAMS *launch)
{
    const void *buffer = NULL;
    size_t size = 0;

    params->kernel = launch->func ? launch->func : (CUfunction)launch->kern;
    params->shared_bytes = launch->sharedMemBytes;
    memcpy(params->tag.grid, (uint32_t[]){launch->gridDimX, launch->gridDimY, launch->gridDimZ},
           sizeof params->tag.grid);
    memcpy(params->tag.block, (uint32_t[]){launch->blockDimX, launch->blockDimY, launch->blockDimZ},
           sizeof params->tag.block);
    for (void *const *extra = launch->extra; extra && *extra != CU_LAUNCH_PARAM_END; extra += 2) {
        if (*extra == CU_LAUNCH_PARAM_BUFFER_POINTER)
            buffer = extra[1];
        else if (*extra == CU_LAUNCH_PARAM_BUFFER_SIZE)
            size = *(const size_t *)extra[1];
    }
    if (launch->kernelParams)
        size = parameters_pack(NULL, params->kernel, NULL);
    params->kind = CAPTURED_OP_OPAQUE;
    if (size > ARGUMENT_LIMIT_BYTES || (size && !buffer && !launch->kernelParams))
        return 0;
    if (!(params->bytes = calloc(1, size + LENGTH(kept_attributes) * ATTRIBUTE_BYTES)))
        return -1;
    if (launch->kernelParams)
        parameters_pack(params->bytes, params->kernel, launch->kernelParams);
    else if (size)
        memcpy(params->bytes, buffer, size);
    params->argument_bytes = (uint32_t)size;
    params->kind = CAPTURED_OP_KERNEL;
    return 0;
}

static void attribute_keep(struct launch_params *params, const CUlaunchAttribute *attribute)
{
    for (size_t i = 0; params->bytes && i < LENGTH(kept_attributes); i++)
        if (attribute->id == kept_attributes[i] &&
            params->attribute_count < LENGTH(kept_attributes))
            memcpy(params->bytes + params->argument_bytes +
                       (size_t)params->attribute_count++ * ATTRIBUTE_BYTES,
                   attribute, sizeof *attribute);
}

/* A node has every attribute, and those that were never set begin with zeros. */
int launch_params_of_kernel_node(struct launch_params *params, CUgraphNode node,
                                 const CUDA_KERNEL_NODE_PARAMS *parameters)
{
    if (kernel_read(params, parameters))
        return -1;
    for (size_t i = 0; i < LENGTH(kept_attributes); i++) {
        CUlaunchAttribute attribute;

        memset(&attribute, 0, sizeof attribute);
        attribute.id = kept_attributes[i];
        if (!cu.cuGraphKernelNodeGetAttribute(node, attribute.id, &attribute.value) &&
            attribute.value.cooperative > 0)
            attribute_keep(params, &attribute);
    }
    return 0;
}

#define LAUNCH_OF(kernel, shape, parameters, more)                                                 \
    (&(CUDA_KERNEL_NODE_PARAMS){kernel, (shape)->gridDimX, (shape)->gridDimY, (shape)->gridDimZ,   \
                                (shape)->blockDimX, (shape)->blockDimY, (shape)->blockDimZ,        \
                                (shape)->sharedMemBytes, parameters, .extra = (more)})

static int plain_launch_read(struct launch_params *params, const void *arguments)
{
    const cuLaunchKernel_params *call = arguments;

    return kernel_read(params, LAUNCH_OF(call->f, call, call->kernelParams, call->extra));
}

static int cooperative_launch_read(struct launch_params *params, const void *arguments)
{
    const cuLaunchCooperativeKernel_params *call = arguments;

    if (kernel_read(params, LAUNCH_OF(call->f, call, call->kernelParams, NULL)))
        return -1;
    attribute_keep(params, &(CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE,
                                                .value.cooperative = 1});
    return 0;
}

static int extended_launch_read(struct launch_params *params, const void *arguments)
{
    const cuLaunchKernelEx_params *call = arguments;
    const CUlaunchConfig *config = call->config;

    params->kind = CAPTURED_OP_OPAQUE;
    if (!config)
        return 0;
    if (kernel_read(params, LAUNCH_OF(call->f, config, call->kernelParams, call->extra)))
        return -1;
    for (unsigned i = 0; config->attrs && i < config->numAttrs; i++)
        attribute_keep(params, &config->attrs[i]);
    return 0;
}

/* Every plain copy starts with the arguments of cuMemcpy(). */
static int flat_copy_read(struct launch_params *params, const cuMemcpy_params *call,
                          CUmemorytype from, CUmemorytype to)
{
    params->kind = CAPTURED_OP_COPY;
    params->copy = (CUDA_MEMCPY3D){
        .srcMemoryType = from,
        .srcHost = (const void *)call->src,
        .srcDevice = call->src,
        .dstMemoryType = to,
        .dstHost = (void *)call->dst,
        .dstDevice = call->dst,
        .WidthInBytes = call->ByteCount,
        .Height = 1,
        .Depth = 1,
    };
    return 0;
}

#define FLAT_COPY_READER(name, from, to)                                                           \
    static int name(struct launch_params *params, const void *arguments)                           \
    {                                                                                              \
        return flat_copy_read(params, arguments, CU_MEMORYTYPE_##from, CU_MEMORYTYPE_##to);        \
    }

FLAT_COPY_READER(any_copy_read, UNIFIED, UNIFIED)
FLAT_COPY_READER(upload_read, HOST, DEVICE)
FLAT_COPY_READER(download_read, DEVICE, HOST)
FLAT_COPY_READER(device_copy_read, DEVICE, DEVICE)

static int plane_copy_read(struct launch_params *params, const void *arguments)
{
    const CUDA_MEMCPY2D *copy = ((const cuMemcpy2D_v2_params *)arguments)->pCopy;

    params->kind = copy ? CAPTURED_OP_COPY : CAPTURED_OP_OPAQUE;
    if (copy)
        params->copy = (CUDA_MEMCPY3D){
            .srcXInBytes = copy->srcXInBytes,
            .srcY = copy->srcY,
            .srcMemoryType = copy->srcMemoryType,
            .srcHost = copy->srcHost,
            .srcDevice = copy->srcDevice,
            .srcPitch = copy->srcPitch,
            .dstXInBytes = copy->dstXInBytes,
            .dstY = copy->dstY,
            .dstMemoryType = copy->dstMemoryType,
            .dstHost = copy->dstHost,
            .dstDevice = copy->dstDevice,
            .dstPitch = copy->dstPitch,
            .WidthInBytes = copy->WidthInBytes,
            .Height = copy->Height,
            .Depth = 1,
        };
    return 0;
}

static int volume_copy_read(struct launch_params *params, const void *arguments)
{
    const CUDA_MEMCPY3D *copy = ((const cuMemcpy3D_v2_params *)arguments)->pCopy;

    params->kind = copy ? CAPTURED_OP_COPY : CAPTURED_OP_OPAQUE;
    if (copy)
        params->copy = *copy;
    return 0;
}

/* The asynchronous forms start with the same arguments. */
#define SET_READERS(bits, field)                                                                   \
    static int set_##bits##_read(struct launch_params *params, const void *arguments)              \
    {                                                                                              \
        const cuMemsetD##bits##_v2_params *call = arguments;                                       \
                                                                                                   \
        params->kind = CAPTURED_OP_SET;                                                            \
        params->set =                                                                              \
            (CUDA_MEMSET_NODE_PARAMS){call->dstDevice, 0, call->field, (bits) / 8, call->N, 1};    \
        return 0;                                                                                  \
    }                                                                                              \
    static int plane_set_##bits##_read(struct launch_params *params, const void *arguments)        \
    {                                                                                              \
        const cuMemsetD2D##bits##_v2_params *call = arguments;                                     \
                                                                                                   \
        params->kind = CAPTURED_OP_SET;                                                            \
        params->set = (CUDA_MEMSET_NODE_PARAMS){call->dstDevice, call->dstPitch, call->field,      \
                                                (bits) / 8,      call->Width,    call->Height};    \
        return 0;                                                                                  \
    }

SET_READERS(8, uc)
SET_READERS(16, us)
SET_READERS(32, ui)

launch_params_reader *launch_params_reader_of(const char *function)
{
    static const struct {
        const char *names[2];
        launch_params_reader *read;
    } readers[] = {
        {{"cuLaunchKernel"}, plain_launch_read},
        {{"cuLaunchCooperativeKernel"}, cooperative_launch_read},
        {{"cuLaunchKernelEx"}, extended_launch_read},
        {{"cuMemcpy", "cuMemcpyAsync"}, any_copy_read},
        {{"cuMemcpyHtoD*_v2"}, upload_read},
        {{"cuMemcpyDtoH*_v2"}, download_read},
        {{"cuMemcpyDtoD*_v2"}, device_copy_read},
        {{"cuMemcpy2D*_v2"}, plane_copy_read},
        {{"cuMemcpy3D_v2", "cuMemcpy3DAsync_v2"}, volume_copy_read},
        {{"cuMemsetD8_v2", "cuMemsetD8Async"}, set_8_read},
        {{"cuMemsetD16_v2", "cuMemsetD16Async"}, set_16_read},
        {{"cuMemsetD32_v2", "cuMemsetD32Async"}, set_32_read},
        {{"cuMemsetD2D8_v2", "cuMemsetD2D8Async"}, plane_set_8_read},
        {{"cuMemsetD2D16_v2", "cuMemsetD2D16Async"}, plane_set_16_read},
        {{"cuMemsetD2D32_v2", "cuMemsetD2D32Async"}, plane_set_32_read},
    };

    for (size_t i = 0; i < LENGTH(readers); i++)
        if (text_matches(readers[i].names[0], function) ||
            (readers[i].names[1] && text_matches(readers[i].names[1], function)))
            return readers[i].read;
    return NULL;
}
