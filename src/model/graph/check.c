/* The rules of graph.h, checked. Each *_fault function returns the one that is broken, or NULL. */
#include "model/graph/graph.h"

/* Engines add times up without checking. */
#define TOTAL_LIMIT_NS 0x1p62

/* In place of a graph launch, or of its stream. */
#define OUTSIDE (NONE - 1)

struct graph_checker {
    const struct graph *graph;
    uint32_t
        *event_launches;     /* for each event, the GRAPH_BEGIN that holds its record, or OUTSIDE */
    uint32_t *event_records; /* for each event, its record */
    uint32_t *stream_owners; /* for each stream, the launch stream that it serves, or OUTSIDE */
    uint32_t *stream_latest; /* for each stream, its latest launch, or the wait that opened it */
    uint32_t *stream_joined; /* for each stream, its latest record that another has waited for */
    bool *launched, *given;
    uint32_t begin;    /* of the open graph launch, or OUTSIDE */
    index_array inner; /* its other streams */
};

static bool stream_wanted(const struct command *command)
{
    return command_enqueues(command) || command->kind == COMMAND_STREAM_SYNC ||
           command->kind == COMMAND_DEVICE_SYNC;
}

static const char *fields_fault(const struct graph *graph, const struct command *command)
{
    if (command->kind >= COMMAND_KINDS || command->thread >= graph->threads.count ||
        (command->call != NONE && command->call >= graph->trace->calls.count) ||
        (command->step != NONE && command->step >= graph->steps.count) ||
        (stream_wanted(command) && command->stream >= graph->streams.count))
        return "refers to something that is not there";
    if (command->gap_ns < 0 || command->cost_ns < 0)
        return "takes negative time";
    if (command->flags & COMMAND_IMPLICIT && command->cost_ns)
        return "is implicit, yet has a cost";
    if (stream_wanted(command) &&
        graph->devices.items[graph->streams.items[command->stream].device].process !=
            graph->threads.items[command->thread].process)
        return "uses a stream of another process";
    return NULL;
}

static const char *operand_fault(struct graph_checker *checker, const struct command *command,
                                 uint32_t index)
{
    const struct graph *graph = checker->graph;
    uint32_t operand = command->operand;

    switch (command->kind) {
    case COMMAND_LAUNCH:
        if (operand >= graph->tasks.count || checker->launched[operand])
            return "launches a task that is not there, or a second time";
        checker->launched[operand] = true;
        return NULL;
    case COMMAND_RECORD:
        if (operand >= graph->event_count || checker->event_records[operand] != NONE)
            return "records an event that is not there, or a second time";
        checker->event_records[operand] = index;
        checker->event_launches[operand] = checker->begin;
        return NULL;
    case COMMAND_STREAM_WAIT:
    case COMMAND_EVENT_SYNC:
        if (operand >= graph->event_count || checker->event_records[operand] == NONE)
            return "waits for an event before its record";
        return checker->event_launches[operand] == checker->begin
                   ? NULL
                   : "waits across the edge of a graph launch";
    case COMMAND_GIVE:
        if (operand >= graph->token_count || checker->given[operand])
            return "gives a token that is not there, or a second time";
        checker->given[operand] = true;
        return NULL;
    case COMMAND_TAKE:
        return operand < graph->token_count && checker->given[operand]
                   ? NULL
                   : "takes a token before it is given";
    default:
        return NULL;
    }
}

static const char *owner_fault(struct graph_checker *checker, uint32_t stream, uint32_t owner)
{
    if (checker->stream_owners[stream] == NONE)
        checker->stream_owners[stream] = owner;
    return checker->stream_owners[stream] == owner
               ? NULL
               : "uses a stream that is inside the graph launches of another";
}

/* Another stream must have waited for the last work of each. */
static const char *end_fault(struct graph_checker *checker)
{
    array_each (stream, &checker->inner) {
        uint32_t joined = checker->stream_joined[*stream];

        if (joined == NONE || joined < checker->stream_latest[*stream])
            return "ends a graph launch with a stream that is not joined back";
        checker->stream_latest[*stream] = checker->stream_joined[*stream] = NONE;
    }
    checker->inner.count = 0;
    checker->begin = OUTSIDE;
    return NULL;
}

static const char *inside_fault(struct graph_checker *checker, const struct command *command,
                                uint32_t index)
{
    const struct command *commands = checker->graph->commands.items,
                         *begin = &commands[checker->begin];
    uint32_t stream = command->stream;

    if (!command_enqueues(command) || command->kind == COMMAND_GRAPH_BEGIN ||
        command->thread != begin->thread || command->gap_ns || command->cost_ns)
        return "does not belong inside a graph launch";
    if (command->kind == COMMAND_GRAPH_END)
        return stream == begin->stream ? end_fault(checker)
                                       : "ends a graph launch on another stream";
    if (command->kind == COMMAND_STREAM_WAIT) {
        uint32_t record = checker->event_records[command->operand], from = commands[record].stream;

        if (from != stream && from != begin->stream &&
            (checker->stream_joined[from] == NONE || checker->stream_joined[from] < record))
            checker->stream_joined[from] = record;
    }
    if (stream == begin->stream)
        return NULL;
    if (checker->stream_latest[stream] == NONE) {
        if (command->kind != COMMAND_STREAM_WAIT)
            return "uses a stream in a graph launch before that has joined it";
        checker->inner.items[checker->inner.count++] = stream;
        checker->stream_latest[stream] = index;
    }
    if (command->kind == COMMAND_LAUNCH)
        checker->stream_latest[stream] = index;
    return owner_fault(checker, stream, begin->stream);
}

static const char *command_fault(struct graph_checker *checker, uint32_t index)
{
    const struct command *command = &checker->graph->commands.items[index];
    const char *fault = fields_fault(checker->graph, command);

    if (fault || (fault = operand_fault(checker, command, index)))
        return fault;
    if (checker->begin != OUTSIDE)
        return inside_fault(checker, command, index);
    if (command->kind == COMMAND_GRAPH_END)
        return "ends a graph launch that has not begun";
    if (command->kind == COMMAND_GRAPH_BEGIN)
        checker->begin = index;
    return command_enqueues(command) ? owner_fault(checker, command->stream, OUTSIDE) : NULL;
}

static int checker_run(struct graph_checker *checker, struct error *err)
{
    const struct graph *graph = checker->graph;
    double total_ns = 0;

    for (uint32_t i = 0; i < graph->commands.count; i++) {
        const char *fault = command_fault(checker, i);

        if (fault)
            return error_set(err, STATUS_INPUT, "the graph is unsound: command %u %s", i, fault);
        total_ns += (double)graph->commands.items[i].gap_ns + graph->commands.items[i].cost_ns;
    }
    if (checker->begin != OUTSIDE)
        return error_set(err, STATUS_INPUT, "the graph is unsound: a graph launch has no end");
    for (uint32_t i = 0; i < graph->tasks.count; i++) {
        const struct task *task = &graph->tasks.items[i];

        if (!checker->launched[i] || task->duration_ns < 0 ||
            (task->op != NONE && task->op >= graph->trace->ops.count))
            return error_set(err, STATUS_INPUT,
                             "the graph is unsound: task %u is damaged or never launched", i);
        total_ns += task->duration_ns;
    }
    if (total_ns >= TOTAL_LIMIT_NS)
        return error_set(err, STATUS_INPUT, "the ops and gaps add up to more than a century");
    return 0;
}

int graph_check(const struct graph *graph, struct error *err)
{
    struct graph_checker checker = {
        .graph = graph,
        .event_launches = indexes_new(graph->event_count),
        .event_records = indexes_new(graph->event_count),
        .stream_owners = indexes_new(graph->streams.count),
        .stream_latest = indexes_new(graph->streams.count),
        .stream_joined = indexes_new(graph->streams.count),
        .launched = zeroed_new(graph->tasks.count, sizeof(bool)),
        .given = zeroed_new(graph->token_count, sizeof(bool)),
        .begin = OUTSIDE,
    };

    array_reserve(&checker.inner, graph->streams.count);

    int rc = checker_run(&checker, err);

    free(checker.event_launches);
    free(checker.event_records);
    free(checker.stream_owners);
    free(checker.stream_latest);
    free(checker.stream_joined);
    free(checker.launched);
    free(checker.given);
    array_free(&checker.inner);
    return rc;
}
