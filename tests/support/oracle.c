#include "support/oracle.h"

/* Sets of tasks, each of `words` words, side by side. */
struct sets {
    uint64_t *bits;
    size_t words;
};

struct oracle {
    struct sets before; /* for each task */
};

/* What a host thread knows is several sets in a row: the tasks that have ended, and for each device
 * those that a sync of it would wait for. It passes from thread to thread with the order of issue.
 */
struct walk {
    const struct graph *graph;
    struct sets streams, events; /* the tasks that they come after */
    struct sets of_threads, of_streams, of_events, of_tokens;
};

static struct sets sets_new(size_t count, size_t words)
{
    struct sets sets = {zeroed_new(count * words, sizeof *sets.bits), words};

    if (!sets.bits)
        abort();
    return sets;
}

static uint64_t *set_at(struct sets sets, size_t index)
{
    return sets.bits + index * sets.words;
}

static void set_merge(uint64_t *into, const uint64_t *from, size_t words)
{
    for (size_t i = 0; i < words; i++)
        into[i] |= from[i];
}

static void host_learn(struct walk *walk, const struct command *command)
{
    uint64_t *known = set_at(walk->of_threads, command->thread);
    size_t words = walk->of_threads.words;

    if (command_enqueues(command) || command->kind == COMMAND_STREAM_SYNC)
        set_merge(known, set_at(walk->of_streams, command->stream), words);
    if (command_awaits_event(command))
        set_merge(known, set_at(walk->of_events, command->operand), words);
    if (command->kind == COMMAND_TAKE)
        set_merge(known, set_at(walk->of_tokens, command->operand), words);
}

static void host_tell(struct walk *walk, const struct command *command)
{
    const uint64_t *known = set_at(walk->of_threads, command->thread);
    size_t words = walk->of_threads.words;

    if (command_enqueues(command))
        set_merge(set_at(walk->of_streams, command->stream), known, words);
    if (command->kind == COMMAND_RECORD)
        set_merge(set_at(walk->of_events, command->operand), known, words);
    if (command->kind == COMMAND_GIVE)
        set_merge(set_at(walk->of_tokens, command->operand), known, words);
}

static void command_run(struct oracle *oracle, struct walk *walk, const struct command *command)
{
    size_t words = walk->streams.words;
    uint64_t *ended = set_at(walk->of_threads, command->thread);

    if (command->kind == COMMAND_EVENT_SYNC)
        set_merge(ended, set_at(walk->events, command->operand), words);
    if (command->stream == NONE)
        return;

    uint64_t *stream = set_at(walk->streams, command->stream);
    uint64_t *pending = ended + (1 + walk->graph->streams.items[command->stream].device) * words;

    if (command->kind == COMMAND_STREAM_SYNC || command->kind == COMMAND_DEVICE_SYNC)
        set_merge(ended, command->kind == COMMAND_STREAM_SYNC ? stream : pending, words);
    if (!command_enqueues(command))
        return;
    set_merge(stream, ended, words);
    if (command->kind == COMMAND_LAUNCH) {
        set_merge(set_at(oracle->before, command->operand), stream, words);
        stream[command->operand / 64] |= UINT64_C(1) << command->operand % 64;
    }
    if (command->kind == COMMAND_RECORD)
        set_merge(set_at(walk->events, command->operand), stream, words);
    if (command->kind == COMMAND_STREAM_WAIT)
        set_merge(stream, set_at(walk->events, command->operand), words);
    set_merge(pending, stream, words);
}

struct oracle *oracle_new(const struct graph *graph)
{
    size_t words = graph->tasks.count / 64 + 1, known_words = (1 + graph->devices.count) * words;
    struct oracle *oracle = malloc(sizeof *oracle);
    struct walk walk = {
        .graph = graph,
        .streams = sets_new(graph->streams.count, words),
        .events = sets_new(graph->event_count, words),
        .of_threads = sets_new(graph->threads.count, known_words),
        .of_streams = sets_new(graph->streams.count, known_words),
        .of_events = sets_new(graph->event_count, known_words),
        .of_tokens = sets_new(graph->token_count, known_words),
    };

    if (!oracle)
        abort();
    oracle->before = sets_new(graph->tasks.count, words);
    array_each (command, &graph->commands) {
        host_learn(&walk, command);
        command_run(oracle, &walk, command);
        host_tell(&walk, command);
    }
    free(walk.streams.bits);
    free(walk.events.bits);
    free(walk.of_threads.bits);
    free(walk.of_streams.bits);
    free(walk.of_events.bits);
    free(walk.of_tokens.bits);
    return oracle;
}

bool oracle_orders(const struct oracle *oracle, uint32_t earlier_task, uint32_t later_task)
{
    return set_at(oracle->before, later_task)[earlier_task / 64] >> earlier_task % 64 & 1;
}

void oracle_free(struct oracle *oracle)
{
    free(oracle->before.bits);
    free(oracle);
}
