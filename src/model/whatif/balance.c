/* --balance: each rank's compute between collectives takes the median rank's time.
 *
 * A segment is the kernels that one GPU is given from one collective's launch up to the next one's.
 * The segments that end at the same collective are compared, and each is scaled as a whole. */
#include "base/number.h"
#include "base/stats.h"
#include "model/graph/collectives.h"
#include "model/whatif/rewrite.h"

struct compute_segment {
    double time_ns;
    uint32_t collective; /* that ends it; NONE after a GPU's last */
};
typedef ARRAY(struct compute_segment) segment_array;

/* Fills SEGMENTS, and sets the segment of each task that computes in OF_TASKS. */
static void segments_find(segment_array *segments, uint32_t *of_tasks, const struct graph *graph)
{
    struct collective_times *times = collective_times_new(graph->trace);
    uint32_t *open = indexes_new(graph->devices.count);

    array_each (command, &graph->commands) {
        if (command_op(graph, command) == NONE)
            continue;

        const struct op *op = &graph->trace->ops.items[command_op(graph, command)];
        uint32_t *segment = &open[graph->streams.items[command->stream].device];

        if (*segment == NONE) {
            *segment = segments->count;
            array_push(segments, (struct compute_segment){.collective = NONE});
        }
        if (op->collective != NONE && times[op->collective].ops > 1) {
            segments->items[*segment].collective = op->collective;
            *segment = NONE;
        } else if ((op->kind == OP_KERNEL || op->kind == OP_GRAPH) && !op_communicates(op)) {
            of_tasks[command->operand] = *segment;
            segments->items[*segment].time_ns +=
                (double)graph->tasks.items[command->operand].duration_ns;
        }
    }
    free(open);
    free(times);
}

/* For each of COUNT collectives, the median of the SEGMENTS that it ends, for the caller to free. A
 * segment without compute cannot be given any, and does not count. */
static int64_t *medians_new(const segment_array *segments, uint32_t count)
{
    time_array *samples = zeroed_new(count, sizeof *samples);
    int64_t *medians_ns = zeroed_new(count, sizeof *medians_ns);

    array_each (segment, segments)
        if (segment->collective != NONE && segment->time_ns > 0)
            array_push(&samples[segment->collective],
                       (int64_t)MIN(segment->time_ns, TRACE_TIME_LIMIT_NS));
    for (uint32_t i = 0; i < count; i++) {
        medians_ns[i] = times_median(samples[i].items, samples[i].count);
        array_free(&samples[i]);
    }
    free(samples);
    return medians_ns;
}

int balance_apply(struct rewrite *rewrite, const struct change *change)
{
    struct graph *graph = rewrite->graph;
    uint32_t *of_tasks = indexes_new(graph->tasks.count);
    segment_array segments = {0};
    bool any = false;
    int rc = 0;

    (void)change;
    segments_find(&segments, of_tasks, graph);

    int64_t *medians_ns = medians_new(&segments, graph->trace->collectives.count);

    array_each (segment, &segments)
        any |= segment->collective != NONE;
    for (uint32_t i = 0; any && !rc && i < graph->tasks.count; i++) {
        const struct compute_segment *segment =
            of_tasks[i] == NONE ? NULL : &segments.items[of_tasks[i]];
        struct task *task = &graph->tasks.items[i];

        if (segment && segment->collective != NONE && segment->time_ns > 0)
            rc = task_set_duration(rewrite, task,
                                   (double)task->duration_ns *
                                       (double)medians_ns[segment->collective] / segment->time_ns);
    }
    free(medians_ns);
    free(of_tasks);
    array_free(&segments);
    if (!any)
        return error_set(rewrite->err, STATUS_INPUT,
                         "it needs several ranks that meet in collectives: `weir import` the "
                         "profiles of all ranks");
    return rc;
}
