#include "support/listing.h"

#include <inttypes.h>
#include <stdio.h>

static uint32_t number_of(uint32_t *numbers, uint32_t *count, uint32_t operand)
{
    if (numbers[operand] == NONE)
        numbers[operand] = (*count)++;
    return numbers[operand];
}

const char *graph_listing(const struct graph *graph)
{
    static const char *const letters[COMMAND_KINDS] = {".", "",  "r", "w", "e", "s",
                                                       "d", "g", "t", "[", "]"};
    static char text[4096];
    FILE *out = fmemopen(text, sizeof text, "w");
    uint32_t *events = indexes_new(graph->event_count), *tokens = indexes_new(graph->token_count);
    uint32_t thread = 0, event_count = 0, token_count = 0;

    if (!out)
        abort();
    array_each (command, &graph->commands) {
        if (command != graph->commands.items)
            fputc(' ', out);
        if (command->thread != thread)
            fprintf(out, "T%u: ", thread = command->thread);
        fputs(letters[command->kind], out);
        if (command->kind == COMMAND_LAUNCH) {
            const struct trace *trace = graph->trace;
            uint32_t op = graph->tasks.items[command->operand].op;

            fputs(op == NONE ? "delay" : trace_name(trace, trace->ops.items[op].name), out);
        }
        if (command->kind == COMMAND_RECORD || command_awaits_event(command))
            fprintf(out, "%u", number_of(events, &event_count, command->operand));
        if (command->kind == COMMAND_GIVE || command->kind == COMMAND_TAKE)
            fprintf(out, "%u", number_of(tokens, &token_count, command->operand));
        if (command->stream != NONE && command->kind != COMMAND_GRAPH_END)
            fprintf(out, "%s%" PRId64, command->kind == COMMAND_GRAPH_BEGIN ? "" : "@",
                    graph->streams.items[command->stream].id);
    }
    free(events);
    free(tokens);
    if (fclose(out))
        abort();
    return text;
}
