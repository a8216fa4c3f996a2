/* The driver's part of a system probe. */
#include "base/number.h"
#include "gpu/cuda/gpu_context.h"
#include "gpu/system_probe.h"

static int facts_read(struct gpu_facts *facts, int ordinal, struct error *err)
{
    struct gpu_context gpu = {0};
    size_t memory_bytes;
    uint32_t mode;

    if (CU(err, cuDeviceGet, &gpu.device, ordinal) ||
        CU(err, cuDeviceGetName, facts->name, sizeof facts->name, gpu.device) ||
        CU(err, cuDeviceTotalMem, &memory_bytes, gpu.device) ||
        gpu_context_attribute(&gpu, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                              &facts->compute_major, err) ||
        gpu_context_attribute(&gpu, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
                              &facts->compute_minor, err) ||
        gpu_context_attribute(&gpu, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, &facts->sm_count,
                              err) ||
        gpu_context_attribute(&gpu, CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, &mode, err))
        return -1;
    facts->memory_bytes = memory_bytes;
    facts->exclusive = mode == CU_COMPUTEMODE_EXCLUSIVE_PROCESS;
    return 0;
}

int driver_probe_gpus(struct system_probe *probe, struct error *err)
{
    int count;

    if (driver_load(err) || CU(err, cuDriverGetVersion, &probe->driver_version) ||
        driver_open(err) || CU(err, cuDeviceGetCount, &count))
        return -1;
    for (int i = 0; i < MIN(count, SYSTEM_PROBE_GPUS); i++) {
        if (facts_read(&probe->gpus[i], i, err))
            return -1;
        probe->gpu_count++;
    }
    return 0;
}

int driver_probe_kernel(struct error *err)
{
    struct gpu_context gpu;
    struct clock_reading clocks;

    if (gpu_context_open(&gpu, 0, err) || gpu_context_read_clocks(&gpu, &clocks, err))
        return -1;
    return clocks.gpu_ns ? 0 : error_set(err, STATUS_MISSING, "a test kernel left no result");
}
