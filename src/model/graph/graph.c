#include "model/graph/graph.h"

/* Copies the tables that a graph and a trace both have. */
#define TABLES_COPY(to, from)                                                                      \
    do {                                                                                           \
        array_append(&(to)->processes, &(from)->processes);                                        \
        array_append(&(to)->threads, &(from)->threads);                                            \
        array_append(&(to)->devices, &(from)->devices);                                            \
        array_append(&(to)->streams, &(from)->streams);                                            \
        array_append(&(to)->steps, &(from)->steps);                                                \
    } while (0)

struct graph *graph_new(const struct trace *trace)
{
    struct graph *graph = zeroed_new(1, sizeof *graph);

    TABLES_COPY(graph, trace);
    graph->trace = trace;
    return graph;
}

struct graph *graph_copy(const struct graph *graph)
{
    struct graph *copy = zeroed_new(1, sizeof *copy);

    TABLES_COPY(copy, graph);
    array_append(&copy->commands, &graph->commands);
    array_append(&copy->tasks, &graph->tasks);
    array_append(&copy->relocations, &graph->relocations);
    copy->trace = graph->trace;
    copy->relocated_bytes = graph->relocated_bytes;
    copy->event_count = graph->event_count;
    copy->token_count = graph->token_count;
    copy->origin_ns = graph->origin_ns;
    copy->worker_slowdown = graph->worker_slowdown;
    copy->gil_handover_ns = graph->gil_handover_ns;
    copy->rewired = graph->rewired;
    copy->gil_guessed = graph->gil_guessed;
    copy->reading = graph->reading;
    return copy;
}

static bool commands_are_equal(const struct command *a, const struct command *b)
{
    return a->gap_ns == b->gap_ns && a->cost_ns == b->cost_ns && a->thread == b->thread &&
           a->stream == b->stream && a->operand == b->operand && a->kind == b->kind &&
           a->flags == b->flags;
}

bool graphs_are_equal(const struct graph *a, const struct graph *b)
{
    bool equal = a->processes.count == b->processes.count && a->streams.count == b->streams.count &&
                 a->commands.count == b->commands.count && a->tasks.count == b->tasks.count;

    for (uint32_t i = 0; equal && i < a->processes.count; i++)
        equal = process_queues(&a->processes.items[i]) == process_queues(&b->processes.items[i]);
    for (uint32_t i = 0; equal && i < a->streams.count; i++)
        equal = a->streams.items[i].priority == b->streams.items[i].priority;
    for (uint32_t i = 0; equal && i < a->commands.count; i++)
        equal = commands_are_equal(&a->commands.items[i], &b->commands.items[i]);
    for (uint32_t i = 0; equal && i < a->tasks.count; i++)
        equal = a->tasks.items[i].duration_ns == b->tasks.items[i].duration_ns &&
                a->tasks.items[i].flags == b->tasks.items[i].flags;
    return equal;
}

uint32_t graph_add_stream(struct graph *graph, uint32_t like)
{
    struct stream added = graph->streams.items[like];
    const struct stream *last = &graph->streams.items[graph->streams.count - 1];
    int64_t highest = 0;

    /* Added streams count upwards, so only the first needs a search. */
    if (graph->streams.count > graph->trace->streams.count)
        highest = last->id;
    else
        array_each (stream, &graph->streams)
            if (stream->id > highest && stream->id < INT64_MAX - NONE)
                highest = stream->id;
    added.id = highest + 1;
    added.kind = STREAM_NON_BLOCKING;
    array_push(&graph->streams, added);
    return graph->streams.count - 1;
}

void graph_free(struct graph *graph)
{
    if (!graph)
        return;
    array_free(&graph->processes);
    array_free(&graph->threads);
    array_free(&graph->devices);
    array_free(&graph->streams);
    array_free(&graph->steps);
    array_free(&graph->commands);
    array_free(&graph->tasks);
    array_free(&graph->relocations);
    free(graph);
}
