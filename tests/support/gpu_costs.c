#include "support/gpu_costs.h"

struct gpu_costs *gpu_costs_invent(const struct trace *trace)
{
    const struct grid_limits limits = {132, 2048, 227 << 10, 8};
    struct gpu_costs *costs = calloc(1, gpu_costs_size(trace));

    if (!costs)
        abort();
    costs->gpus = 8;
    costs->gap_ns = INVENTED_GAP_NS;
    costs->smallest = (struct grid_cost){GRID_SMALLEST, 1, INVENTED_SMALLEST_NS, 0, 0};
    for (int kind = 0; kind < TRANSFER_KINDS; kind++)
        costs->transfers[kind].ns_per_byte = 1;
    for (uint32_t i = 0; i < trace->shapes.count; i++)
        costs->shapes[i] =
            (struct grid_cost){grid_of(&trace->shapes.items[i], &limits), INVENTED_RESIDENT,
                               INVENTED_FIXED_NS, INVENTED_WAVE_NS, 0};
    return costs;
}

struct task_timing *task_timings_invent(const struct graph *graph)
{
    struct task_timing *timings = zeroed_new(graph->tasks.count, sizeof *timings);

    for (uint32_t i = 0; i < graph->tasks.count; i++)
        timings[i] = (struct task_timing){.duration_ns = graph->tasks.items[i].duration_ns,
                                          .gap_ns = GAP_NATURAL};
    return timings;
}
