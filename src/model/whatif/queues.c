/* --queues N: the hardware queues of every process, as CUDA_DEVICE_MAX_CONNECTIONS sets them. */
#include "model/whatif/rewrite.h"

int queues_apply(struct rewrite *rewrite, const struct change *change)
{
    array_each (process, &rewrite->graph->processes)
        process->queues = (uint32_t)change->number;
    return 0;
}
