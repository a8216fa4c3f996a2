#include "replay/plan/work.h"

#include "base/number.h"
#include "base/time.h"
#include "trace/capture/capture.h"

enum {
    /* A grid of more or shorter waves runs as fewer, longer ones: the time from one wave to the
     * next varies, and must stay a small part of the whole. */
    MOST_WAVES = 32,
    SHORTEST_WAVE_NS = 10 * NS_PER_US,
    /* A stand-in that cannot be this close to a short kernel's time gives up its shape instead. */
    TOLERANCE_NS = 200,
    /* A longer gap is no part of launching, and must not hold the SMs. */
    LONGEST_GAP_NS = 4 * NS_PER_US,
};

/* With TOGETHER, all blocks are resident at once. */
static struct work stand_in_of(const struct grid_cost *cost, int64_t duration_ns, bool together)
{
    struct work work = {.kind = WORK_STAND_IN, .grid = cost->grid, .margin_ns = cost->margin_ns};
    int64_t waves = ((int64_t)work.grid.blocks + cost->resident - 1) / cost->resident;
    int64_t wave_ns = MAX(SHORTEST_WAVE_NS, 4 * cost->wave_ns);
    int64_t most_waves = together ? 1 : CLAMP(duration_ns / wave_ns, 1, MOST_WAVES);

    if (waves > most_waves) {
        waves = most_waves;
        work.grid.blocks = waves * cost->resident;
    }
    work.hold_ns = MAX((duration_ns - cost->fixed_ns - (waves - 1) * cost->wave_ns) / waves, 0);
    return work;
}

static struct work kernel_work(const struct trace *trace, const struct task *task,
                               struct task_timing timing, bool in_graph,
                               const struct gpu_costs *costs)
{
    const struct op *op = &trace->ops.items[task->op];
    const struct shape *shape = &trace->shapes.items[op->shape];
    const struct grid_cost *cost = &costs->shapes[op->shape];
    bool overlapped = task->flags & TASK_OVERLAPPED;
    int64_t own_gap_ns = in_graph ? GRAPH_GAP_NS : costs->gap_ns;

    if (overlapped)
        own_gap_ns = in_graph ? costs->overlapped_graph_gap_ns : costs->overlapped_gap_ns;

    int64_t padding_ns =
        timing.gap_ns == GAP_NATURAL ? 0 : MIN(timing.gap_ns, LONGEST_GAP_NS) - own_gap_ns;
    int64_t duration_ns = timing.duration_ns + padding_ns;

    if (cost->fixed_ns > MAX(duration_ns, costs->smallest.fixed_ns) + TOLERANCE_NS)
        cost = &costs->smallest;

    struct work work =
        stand_in_of(cost, duration_ns, op->collective != NONE || shape->flags & SHAPE_COOPERATIVE);

    work.margin_ns -= padding_ns;
    work.priority = shape->priority;
    work.overlapped = overlapped;
    return work;
}

static bool is_transfer(const struct graph *graph, const struct task *task)
{
    return !(task->flags & TASK_SCALED) &&
           work_kind_of(task->kind, task_shape(graph, task), false) != WORK_STAND_IN;
}

struct work work_of(const struct graph *graph, const struct task *task, struct task_timing timing,
                    bool in_graph, const struct gpu_costs *costs)
{
    const struct shape *shape = task_shape(graph, task);
    bool pinned = in_graph || task->flags & TASK_PINNED;
    struct work work;

    if (is_transfer(graph, task))
        work =
            (struct work){.kind = work_kind_of(task->kind, shape, pinned), .bytes = shape->bytes};
    else if (task->op != NONE && (task->kind == OP_KERNEL || task->kind == OP_GRAPH))
        work = kernel_work(graph->trace, task, timing, in_graph, costs);
    else
        work = stand_in_of(&costs->smallest, timing.duration_ns, true);
    work.stall_ns = timing.stall_ns;
    work.wall_clock = timing.wall_clock;
    return work;
}

/* The time that it takes to deliver what the collective CAPTURED_OP received. */
static int64_t delivery_ns(const struct capture *capture, uint32_t captured_op,
                           const struct gpu_costs *costs)
{
    int64_t total_ns = 0;

    collective_buffer_each (buffer, capture, captured_op)
        if (buffer->data != NONE)
            total_ns += work_transfer_ns(
                &(struct work){.kind = WORK_DEVICE_COPY, .bytes = buffer->size_bytes}, costs);
    return total_ns;
}

struct work work_of_captured_op(const struct graph *graph, const struct task *task,
                                uint32_t captured_op, struct task_timing timing, bool in_graph,
                                const struct gpu_costs *costs)
{
    if (captured_op == NONE)
        return work_of(graph, task, timing, in_graph, costs);

    const struct capture *capture = graph->trace->capture;
    bool collective = capture->captured_ops.items[captured_op].kind == CAPTURED_OP_COLLECTIVE;

    if (collective)
        timing.duration_ns = MAX(timing.duration_ns - delivery_ns(capture, captured_op, costs), 0);

    struct work work = work_of(graph, task, timing, in_graph, costs);

    if (work.kind == WORK_STAND_IN && !collective) {
        work.kind = WORK_OTHER;
        work.hold_ns = timing.duration_ns;
    }
    work.real = true;
    work.pinned = in_graph || task->flags & TASK_PINNED;
    work.captured_op = captured_op;
    return work;
}

struct task_timing *task_timings_new(const struct model *model, const struct graph *graph,
                                     struct error *err)
{
    struct task_timing *timings = zeroed_new(graph->tasks.count, sizeof *timings);
    bool *after_transfer = zeroed_new(graph->streams.count, sizeof *after_transfer);
    int rc = simulate_task_timings(model, graph, timings, err);

    array_each (command, &graph->commands) {
        if (rc || command->kind != COMMAND_LAUNCH)
            continue;
        if (after_transfer[command->stream])
            timings[command->operand].gap_ns = GAP_NATURAL;
        after_transfer[command->stream] = is_transfer(graph, &graph->tasks.items[command->operand]);
    }
    free(after_transfer);
    if (!rc)
        return timings;
    free(timings);
    return NULL;
}
