/* What stands for ../cuda/ in a build without a CUDA toolkit. */
#include "gpu/no-cuda/absent.h"

#include "gpu/calibrate.h"
#include "gpu/system_probe.h"
#include "gpu/work.h"

int gpu_unsupported(struct error *err)
{
    return error_set(err, STATUS_MISSING,
                     "this weir cannot use a GPU: build it again with a CUDA toolkit installed");
}

int gpu_calibrate(struct gpu_profile *profile, int ordinal, struct warnings *warnings,
                  struct error *err)
{
    (void)profile, (void)ordinal, (void)warnings;
    return gpu_unsupported(err);
}

int gpu_costs_measure(struct gpu_costs *costs, const struct trace *trace, struct error *err)
{
    (void)costs, (void)trace;
    return gpu_unsupported(err);
}

int driver_probe_gpus(struct system_probe *probe, struct error *err)
{
    (void)probe;
    return gpu_unsupported(err);
}

int driver_probe_kernel(struct error *err)
{
    return gpu_unsupported(err);
}
