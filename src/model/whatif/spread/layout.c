/* Reads the layout off the changed graph, so that what is shown is what runs. */
#include "model/whatif/spread/layout.h"
#include "model/graph/ranges.h"
#include "trace/capture/capture.h"

/* How far a step has come in one of its ranges. */
struct range_progress {
    uint32_t instance, ops;
};

struct layout_reader {
    struct stream_layout *layout;
    const struct graph *graph;
    uint32_t old_stream_count;
    struct ranges ranges;
    struct range_progress *visits; /* for each annotation, and then for none */
    uint32_t *instances;           /* for each name, how many ranges have had it */
    uint32_t *latest;              /* for each stream, its piece or NONE */
    uint32_t *sources;             /* for each event, the piece that it follows, or NONE */
    uint32_t open;                 /* the piece that the previous command was part of, or NONE */
};

/* The open piece if it is on STREAM, else NULL. */
static struct layout_piece *piece_on(const struct layout_reader *reader, uint32_t stream)
{
    return reader->open != NONE && reader->open == reader->latest[stream]
               ? &reader->layout->pieces.items[reader->open]
               : NULL;
}

static struct layout_piece *piece_add(struct layout_reader *reader, uint32_t stream)
{
    struct stream_layout *layout = reader->layout;
    struct layout_piece piece = {
        .stream_id = reader->graph->streams.items[stream].id,
        .op = NONE,
        .range = NONE,
        .first_wait = layout->waits.count,
        .added_stream = stream >= reader->old_stream_count,
    };

    array_push(&layout->pieces, piece);
    layout->added_streams += piece.added_stream && reader->latest[stream] == NONE;
    reader->open = reader->latest[stream] = layout->pieces.count - 1;
    return &layout->pieces.items[reader->open];
}

static uint32_t range_of(const struct layout_reader *reader, const struct command *command)
{
    if (command->call == NONE)
        return NONE;

    const struct call *call = &reader->graph->trace->calls.items[command->call];
    uint32_t own = ranges_at(&reader->ranges, call->thread, call->start_ns, NULL);

    return own != NONE ? own : ranges_at(&reader->ranges, call->owner, call->start_ns, NULL);
}

static void launch_read(struct layout_reader *reader, const struct command *command)
{
    const struct trace *trace = reader->graph->trace;
    uint32_t range = range_of(reader, command);
    uint32_t name = range == NONE ? NONE : trace->annotations.items[range].name;
    struct range_progress *visit =
        &reader->visits[range == NONE ? trace->annotations.count : range];
    struct layout_piece *piece = piece_on(reader, command->stream);

    if (!visit->ops++ && name != NONE)
        visit->instance = ++reader->instances[name];
    if (!piece || (piece->op_count && (piece->range != name || piece->instance != visit->instance)))
        piece = piece_add(reader, command->stream);
    if (!piece->op_count++) {
        piece->op = command_op(reader->graph, command);
        piece->range = name;
        piece->instance = visit->instance;
        piece->position = visit->ops;
    }
    piece->duration_ns += reader->graph->tasks.items[command->operand].duration_ns;
}

static void wait_read(struct layout_reader *reader, const struct command *command)
{
    struct layout_wait wait = {reader->sources[command->operand], command->flags & COMMAND_ADDED};
    struct layout_piece *piece = piece_on(reader, command->stream);

    if (!piece || piece->op_count)
        piece = piece_add(reader, command->stream);
    piece->wait_count++;
    reader->layout->added_waits += wait.added;
    array_push(&reader->layout->waits, wait);
}

static void command_read(struct layout_reader *reader, const struct command *command)
{
    if (command->kind == COMMAND_LAUNCH)
        launch_read(reader, command);
    else if (command->kind == COMMAND_STREAM_WAIT)
        wait_read(reader, command);
    else if (command->stream != NONE && piece_on(reader, command->stream))
        reader->open = NONE;
    if (command->kind == COMMAND_RECORD) {
        reader->sources[command->operand] = reader->latest[command->stream];
        reader->layout->added_events += !!(command->flags & COMMAND_ADDED);
    }
}

/* The first captured step that uses a new stream; failing that, the first captured one. */
static uint32_t step_to_show(const struct graph *graph, uint32_t old_stream_count)
{
    const struct trace *trace = graph->trace;

    array_each (command, &graph->commands)
        if (command->kind == COMMAND_LAUNCH && command->stream >= old_stream_count &&
            command->step != NONE && graph->steps.items[command->step].flags & STEP_CAPTURED)
            return command->step;
    return trace->ops.items[trace->capture->captured_ops.items->op].step;
}

void layout_describe(struct stream_layout *layout, const struct graph *graph,
                     uint32_t old_stream_count)
{
    const struct trace *trace = graph->trace;
    struct names labels = {0};
    struct layout_reader reader = {
        .layout = layout,
        .graph = graph,
        .old_stream_count = old_stream_count,
        .visits = zeroed_new(trace->annotations.count + 1, sizeof *reader.visits),
        .instances = zeroed_new(names_count(&trace->names), sizeof *reader.instances),
        .latest = indexes_new(graph->streams.count),
        .sources = indexes_new(graph->event_count),
        .open = NONE,
    };

    ranges_index(&reader.ranges, &labels, trace);
    layout->found = true;
    layout->relocated_bytes = graph->relocated_bytes;
    layout->step = step_to_show(graph, old_stream_count);
    array_each (command, &graph->commands)
        if (command->step == layout->step)
            command_read(&reader, command);
    ranges_free(&reader.ranges);
    names_free(&labels);
    free(reader.visits);
    free(reader.instances);
    free(reader.latest);
    free(reader.sources);
}

void layout_free(struct stream_layout *layout)
{
    array_free(&layout->pieces);
    array_free(&layout->waits);
    array_free(&layout->relocated);
}
