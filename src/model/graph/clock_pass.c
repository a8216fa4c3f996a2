#include "model/graph/clock_pass.h"

#include <string.h>

#include "base/number.h"

/* The clocks of a row. */
enum {
    CLOCK_GPU,
    CLOCK_ENDED,
    CLOCK_ISSUED
};

/* Of the tasks that have the same op, the first is the recorded one. */
static void captured_tasks_find(struct clock_pass *pass)
{
    const struct graph *graph = pass->graph;
    const struct capture *capture = graph->trace->capture;
    uint32_t *of_op = indexes_new(graph->trace->ops.count);

    for (uint32_t i = 0; i < capture->captured_ops.count; i++)
        of_op[capture->captured_ops.items[i].op] = i;
    for (uint32_t i = 0; i < graph->tasks.count; i++) {
        uint32_t op = graph->tasks.items[i].op;

        if (op != NONE) {
            pass->captured_of[i] = of_op[op];
            of_op[op] = NONE;
        }
    }
    free(of_op);
}

static void chains_assign(struct clock_pass *pass)
{
    const struct graph *graph = pass->graph;
    uint32_t *chain_of_stream = indexes_new(graph->streams.count);
    uint32_t *lengths = zeroed_new(graph->streams.count, sizeof *lengths);

    for (uint32_t i = 0; i < graph->commands.count; i++) {
        uint32_t captured = clock_pass_launched(pass, i);

        if (captured == NONE)
            continue;

        uint32_t *chain = &chain_of_stream[graph->commands.items[i].stream];

        if (!pass->width)
            pass->begin = i;
        pass->end = i + 1;
        if (*chain == NONE)
            *chain = pass->width++;
        pass->chain_of[captured] = *chain;
        pass->position_of[captured] = lengths[*chain]++;
    }
    free(chain_of_stream);
    free(lengths);
}

/* Host waits are of interest until the captured steps end, after the last captured launch. */
static void end_extend(struct clock_pass *pass)
{
    const struct graph *graph = pass->graph;
    const struct trace *trace = graph->trace;
    int64_t until_ns = INT64_MIN;

    array_each (access, &trace->capture->host_accesses)
        until_ns = MAX(until_ns, access->time_ns);
    array_each (captured, &trace->capture->captured_ops) {
        uint32_t step = trace->ops.items[captured->op].step;

        until_ns = MAX(until_ns, captured->rewritten_ns);
        until_ns = MAX(until_ns, captured->watched_ns);
        if (step != NONE)
            until_ns = MAX(until_ns, trace->steps.items[step].end_ns);
    }
    for (; pass->end < graph->commands.count; pass->end++) {
        uint32_t call = graph->commands.items[pass->end].call;

        if (call != NONE && trace->calls.items[call].start_ns > until_ns)
            break;
    }
}

struct clock_pass clock_pass_new(const struct graph *graph)
{
    uint32_t captured_count = graph->trace->capture->captured_ops.count;
    struct clock_pass pass = {
        .graph = graph,
        .captured_of = indexes_new(graph->tasks.count),
        .chain_of = indexes_new(captured_count),
        .position_of = indexes_new(captured_count),
        .rows = zeroed_new(graph->commands.count, sizeof *pass.rows),
        .dropped = zeroed_new(graph->commands.count, sizeof *pass.dropped),
    };

    captured_tasks_find(&pass);
    chains_assign(&pass);
    end_extend(&pass);
    pass.deps = dep_graph_build_range(graph, pass.begin, pass.end);
    pass.row_length = (CLOCK_ISSUED + (size_t)graph->devices.count) * pass.width;
    return pass;
}

void clock_pass_free(struct clock_pass *pass)
{
    free(pass->captured_of);
    free(pass->chain_of);
    free(pass->position_of);
    dep_graph_free(&pass->deps);
    free(pass->rows);
    free(pass->dropped);
}

static void clock_join(uint32_t *into, const uint32_t *from, size_t count)
{
    for (size_t i = 0; i < count; i++)
        into[i] = MAX(into[i], from[i]);
}

/* What an edge from command FROM stands for. A dropped stream wait leaves the command before it on
 * its stream, or NONE. */
static uint32_t source_of(const struct clock_pass *pass, uint32_t from)
{
    while (from != NONE && pass->dropped[from] &&
           pass->graph->commands.items[from].kind == COMMAND_STREAM_WAIT) {
        uint32_t wait = from;

        from = NONE;
        dep_each (edge, &pass->deps, wait)
            if (edge->kind == DEP_STREAM)
                from = edge->from;
    }
    return from;
}

/* Joins what command INDEX waits for into its ROW, with what the hosts of those commands knew. A
 * dropped device sync still passes on what it covered, as the next one has an edge from it. */
static void edges_follow(const struct clock_pass *pass, uint32_t index, uint32_t *row)
{
    size_t width = pass->width;
    bool awaits_threads =
        !pass->dropped[index] && pass->graph->commands.items[index].kind != COMMAND_DEVICE_SYNC;

    dep_each (edge, &pass->deps, index) {
        struct dep_edge direct = *edge;

        if (edge->kind == DEP_COLLECTIVE || (direct.from = source_of(pass, edge->from)) == NONE)
            continue;

        const uint32_t *source = pass->rows[direct.from];

        clock_join(row, source, width);
        if (awaits_threads && dep_orders_threads(pass->graph, &direct, index))
            clock_join(row + width, source + width, pass->row_length - width);
    }
}

static uint32_t *issued_clock(const struct clock_pass *pass, uint32_t *row, uint32_t stream)
{
    return row + (CLOCK_ISSUED + (size_t)pass->graph->streams.items[stream].device) * pass->width;
}

void clock_pass_visit(const struct clock_pass *pass, uint32_t index, const uint32_t *previous,
                      uint32_t *row)
{
    const struct command *command = &pass->graph->commands.items[index];
    size_t width = pass->width;
    uint32_t *ended = row + CLOCK_ENDED * width;
    uint32_t captured = clock_pass_launched(pass, index);

    memset(row, 0, pass->row_length * sizeof *row);
    if (previous)
        memcpy(row + width, previous + width, (pass->row_length - width) * sizeof *row);
    edges_follow(pass, index, row);
    if (pass->dropped[index])
        return;
    if (command_syncs(command)) {
        bool whole_device = command->kind == COMMAND_DEVICE_SYNC;

        clock_join(ended, whole_device ? issued_clock(pass, row, command->stream) : row, width);
    } else if (command_enqueues(command)) {
        clock_join(row, ended, width);
        if (captured != NONE)
            row[pass->chain_of[captured]] = pass->position_of[captured] + 1;
        clock_join(issued_clock(pass, row, command->stream), row, width);
    }
}
