/* Kernels: what a launch is allowed, how long it takes, and what it does. */
#include <string.h>

#include "fake.h"

enum {
    PORTABLE_CLUSTER = 8,
};

struct fake_index threadIdx, blockIdx, blockDim, gridDim;
static const struct kernel *running;

/* As on an H100. */
static int blocks_per_sm(CUfunction function, unsigned threads, size_t shared_bytes)
{
    const int *attributes = function->attributes;

    if (!threads || threads > 1024 ||
        shared_bytes > (size_t)attributes[CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES])
        return 0;

    int warps = (int)(threads + 31) / 32;
    int sm_warps = 4 * (512 / ((attributes[CU_FUNC_ATTRIBUTE_NUM_REGS] + 7) / 8 * 8));
    int by_memory = (FAKE_SHARED_BYTES + 1024) / ((int)shared_bytes + 1024);

    return MIN(MIN(sm_warps / warps, by_memory), 32);
}

static unsigned cluster_of(const CUlaunchConfig *config)
{
    for (unsigned i = 0; i < config->numAttrs; i++) {
        if (config->attrs[i].id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
            return config->attrs[i].value.clusterDim.x;
    }
    return 1;
}

static unsigned resident_blocks(CUfunction function, const CUlaunchConfig *config)
{
    unsigned cluster = cluster_of(config);
    unsigned threads = config->blockDimX * config->blockDimY * config->blockDimZ;
    bool large = function->attributes[CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED];

    if (!cluster || cluster > (large ? 2U : 1U) * PORTABLE_CLUSTER)
        return 0;
    return blocks_per_sm(function, threads, config->sharedMemBytes) *
           (FAKE_SMS / cluster * cluster);
}

DRIVER(cuOccupancyMaxActiveBlocksPerMultiprocessor, numBlocks, func, blockSize, dynamicSMemSize)
{
    *p->numBlocks = blocks_per_sm(p->func, p->blockSize, p->dynamicSMemSize);
    return CUDA_SUCCESS;
}

DRIVER(cuOccupancyMaxActiveClusters, numClusters, func, config)
{
    *p->numClusters = (int)(resident_blocks(p->func, p->config) / MAX(cluster_of(p->config), 1));
    return CUDA_SUCCESS;
}

void *fake_access(const void *address, size_t size_bytes, enum fake_access access)
{
    static max_align_t dummy;
    fake_patch *patch = running->function->module->patch;

    if (patch)
        patch(running->patch_data, 0, (void *)address, size_bytes, access, NULL);
    if (fake_memory_at((CUdeviceptr)address, size_bytes) >= MEMORY_PINNED)
        return (void *)address;
    /* As the real driver does for each thread that fails an assert(). */
    fprintf(stderr, "%s: Assertion `address is valid` failed.\n", running->function->name);
    fake_sticky = CUDA_ERROR_ILLEGAL_ADDRESS;
    return &dummy;
}

void *fake_global(const char *name)
{
    return (void *)fake_global_find(running->function->module, name)->address;
}

void fake_arguments_point(void **pointers, struct kernel *kernel)
{
    for (size_t i = 0; i < kernel->function->parameter_count; i++)
        pointers[i] = kernel->arguments + kernel->function->parameters[i].offset;
}

/* A patch cannot see the accesses of fiber code, and would take it for a kernel that makes none. */
static bool runs_as_fibers(CUfunction function)
{
    return function->fiber_code && !function->module->patch;
}

static void block_run(CUfunction function, void **arguments)
{
    if (runs_as_fibers(function)) {
        fake_block_run(function->fiber_code, arguments);
        return;
    }
    must(function->code);
    for (uint32_t i = 0; i < blockDim.x * blockDim.y * blockDim.z; i++) {
        threadIdx = fake_index_at(blockDim, i);
        function->code(arguments);
    }
}

/* The blocks run in an order that differs each time. */
static void code_run(struct work *work, struct stamp times)
{
    const CUlaunchConfig *config = &work->kernel.config;
    uint32_t left = config->gridDimX * config->gridDimY * config->gridDimZ;
    uint32_t *blocks = zeroed_new(left, sizeof *blocks);
    unsigned seed = (unsigned)times.start_ns;
    void *arguments[FAKE_MOST_PARAMETERS];

    must(blocks);
    for (uint32_t i = 0; i < left; i++)
        blocks[i] = i;
    running = &work->kernel;
    gridDim = (struct fake_index){config->gridDimX, config->gridDimY, config->gridDimZ};
    blockDim = (struct fake_index){config->blockDimX, config->blockDimY, config->blockDimZ};
    fake_arguments_point(arguments, &work->kernel);
    while (left && !fake_sticky) {
        uint32_t *next = &blocks[rand_r(&seed) % left];

        blockIdx = fake_index_at(gridDim, *next);
        *next = blocks[--left];
        block_run(running->function, arguments);
    }
    free(blocks);
}

static void stand_in_run(struct work *work, struct stamp times)
{
    struct stamp *stamp = (struct stamp *)work->kernel.stand_in.stamp;

    running = &work->kernel;
    if (work->kernel.stand_in.repeated)
        stamp += ++stamp->start_ns;
    *(struct stamp *)fake_access(stamp, sizeof *stamp, FAKE_WRITE) = times;
}

CUresult fake_arguments_take(struct kernel *kernel, void **pointers, void **extra)
{
    CUfunction function = kernel->function;
    const void *buffer = NULL;
    const size_t *size_bytes = NULL;

    for (void **pair = extra; pair && *pair != CU_LAUNCH_PARAM_END; pair += 2) {
        if (*pair == CU_LAUNCH_PARAM_BUFFER_POINTER)
            buffer = pair[1];
        if (*pair == CU_LAUNCH_PARAM_BUFFER_SIZE)
            size_bytes = pair[1];
    }
    if (pointers ? extra != NULL : function->parameter_count && (!buffer || !size_bytes))
        return CUDA_ERROR_INVALID_VALUE;
    if (size_bytes && *size_bytes != function->argument_bytes)
        return CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES;
    kernel->packed = buffer;
    if (buffer)
        memcpy(kernel->arguments, buffer, function->argument_bytes);
    for (size_t i = 0; pointers && i < function->parameter_count; i++)
        memcpy(kernel->arguments + function->parameters[i].offset, pointers[i],
               function->parameters[i].size_bytes);
    return CUDA_SUCCESS;
}

static bool stand_in_is_sound(const struct stand_in_arguments *arguments)
{
    return fake_memory_at(arguments->stamp, sizeof(struct stamp)) >= MEMORY_PINNED &&
           arguments->hold_ns >= 0 &&
           (!arguments->arrivals ||
            fake_memory_at(arguments->barrier, arguments->arrivals * sizeof(uint32_t)) ==
                MEMORY_PINNED);
}

/* A kernel without code is a stand-in or a delay, and holds for as long as its arguments begin by
 * saying. */
CUresult fake_kernel_prepare(struct work *work, const CUlaunchConfig *config, CUfunction handle,
                             void **pointers, void **extra)
{
    *work = (struct work){
        .type = CU_GRAPH_NODE_TYPE_KERNEL, .lead_ns = FAKE_START_NS, .kernel.config = *config};

    struct kernel *kernel = &work->kernel;
    CUresult result = fake_function_resolve(&kernel->function, handle);

    if (result || (result = fake_arguments_take(kernel, pointers, extra)))
        return result;

    CUfunction function = kernel->function;
    bool has_code = function->code || runs_as_fibers(function);
    int64_t resident = resident_blocks(function, config);
    int64_t blocks = (int64_t)config->gridDimX * config->gridDimY * config->gridDimZ;

    if (!resident || !blocks || config->gridDimX % cluster_of(config) ||
        config->numAttrs > FAKE_MOST_ATTRIBUTES)
        return CUDA_ERROR_INVALID_VALUE;
    if (!has_code && !function->registers && !strstr(function->name, "_delay"))
        return CUDA_ERROR_NOT_SUPPORTED;
    if (function->registers && !stand_in_is_sound(&kernel->stand_in))
        return CUDA_ERROR_ILLEGAL_ADDRESS;
    kernel->patch_data = function->patch_data;
    kernel->config.attrs = NULL;
    for (unsigned i = 0; i < config->numAttrs; i++)
        kernel->attributes[i] = config->attrs[i];

    int64_t hold_ns = has_code ? FAKE_KERNEL_NS : kernel->stand_in.hold_ns;

    work->busy_ns = DIVIDE_UP(blocks, resident) * (hold_ns + FAKE_WAVE_NS) - FAKE_WAVE_NS;
    work->effect = has_code ? code_run : function->registers ? stand_in_run : NULL;
    return CUDA_SUCCESS;
}

static CUresult kernel_submit(const CUlaunchConfig *config, CUfunction handle, void **pointers,
                              void **extra)
{
    struct work work;
    CUresult result = fake_kernel_prepare(&work, config, handle, pointers, extra);
    const struct kernel *kernel = &work.kernel;
    CUfunction function = kernel->function;

    if (result)
        return result;
    if (config->hStream && work.effect)
        fake_log("kernel %s blocks=%u threads=%u", function->name, config->gridDimX,
                 config->blockDimX);
    fake_sleep_until(fake_now_ns() + FAKE_LAUNCH_NS);
    /* The host may look for a pinned stamp without a wait. */
    return fake_submit(config->hStream, &work,
                       function->registers &&
                           fake_memory_at(kernel->stand_in.stamp, 1) == MEMORY_PINNED);
}

DRIVER(cuLaunchKernelEx, config, f, kernelParams, extra)
{
    for (unsigned i = 0; i < p->config->numAttrs; i++) {
        const CUlaunchAttribute *attribute = &p->config->attrs[i];

        if (attribute->id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION &&
            attribute->value.programmaticStreamSerializationAllowed)
            fake_log("programmatic");
        if (attribute->id == CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT)
            fake_event_record(attribute->value.launchCompletionEvent.event, p->config->hStream);
    }
    return kernel_submit(p->config, p->f, p->kernelParams, p->extra);
}

DRIVER(cuLaunchKernel, f, gridDimX, gridDimY, gridDimZ, blockDimX, blockDimY, blockDimZ,
       sharedMemBytes, hStream, kernelParams, extra)
{
    const CUlaunchConfig config = {
        p->gridDimX,  p->gridDimY,       p->gridDimZ, p->blockDimX, p->blockDimY,
        p->blockDimZ, p->sharedMemBytes, p->hStream,  NULL,         0};

    return kernel_submit(&config, p->f, p->kernelParams, p->extra);
}
