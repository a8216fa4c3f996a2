/* What stands for ../cuda/ in a build without a CUDA toolkit. */
#include "gpu/no-cuda/absent.h"
#include "replay/machine.h"

int machine_prepare(struct executor **made, const struct plan *plan, struct replay_shm *shm,
                    uint32_t process, const struct verify_state *state, struct error *err)
{
    (void)made, (void)plan, (void)shm, (void)process, (void)state;
    return gpu_unsupported(err);
}

int machine_play(struct executor *executor, struct error *err)
{
    (void)executor;
    return gpu_unsupported(err);
}

int machine_collect(struct executor *executor, struct error *err)
{
    (void)executor;
    return gpu_unsupported(err);
}

int machine_run_serially(struct verify_state *state, struct error *err)
{
    (void)state;
    return gpu_unsupported(err);
}

int machine_time_alone(int64_t *alone_ns, const struct trace *trace, const struct gpu_costs *costs,
                       struct error *err)
{
    (void)alone_ns, (void)trace, (void)costs;
    return gpu_unsupported(err);
}

int machine_rewind(struct executor *executor, struct error *err)
{
    (void)executor;
    return gpu_unsupported(err);
}

int machine_inspect(struct executor *executor, struct error *err)
{
    (void)executor;
    return gpu_unsupported(err);
}
