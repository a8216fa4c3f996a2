/* What stands for ../cuda/ in a build without a CUDA toolkit. */
#include "gpu/no-cuda/absent.h"
#include "replay/footprint/pass.h"

int pass_observe(struct pass **made, const struct pass_order *order, mem_access_array *mem_accesses,
                 struct error *err)
{
    (void)made, (void)order, (void)mem_accesses;
    return gpu_unsupported(err);
}

int pass_probe(struct pass *pass, mem_access_array *mem_accesses, struct error *err)
{
    (void)pass, (void)mem_accesses;
    return gpu_unsupported(err);
}

int pass_check(struct error *err)
{
    return gpu_unsupported(err);
}
