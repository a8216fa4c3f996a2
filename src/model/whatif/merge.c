/* --merge A,B,...: the named streams become one, which has their highest priority. */
#include <string.h>

#include "base/number.h"
#include "model/graph/select/terms.h"
#include "model/whatif/rewrite.h"

/* Sets each recorded stream that LIST names to the first that it names on its device, in FIRSTS. */
static int names_resolve(uint32_t *firsts, struct rewrite *rewrite, const char *list)
{
    const struct trace *trace = rewrite->trace;
    uint32_t *of_device = indexes_new(trace->devices.count);
    int rc = 0;

    for (const char *at = list; !rc && *at; at += strcspn(at, ","), at += *at == ',') {
        char text[80];
        struct term term = {.kind = TERM_STREAM, .text = text};
        bool any = false;

        snprintf(text, sizeof text, "%.*s", (int)strcspn(at, ","), at);
        rc = stream_name_parse(&term.stream, text, rewrite->err) ||
                     stream_name_check(&term.stream, trace, rewrite->err)
                 ? -1
                 : 0;
        for (uint32_t i = 0; !rc && i < trace->streams.count; i++) {
            uint32_t *first = &of_device[trace->streams.items[i].device];

            if (stream_name_matches(&term.stream, trace, i)) {
                firsts[i] = *first = *first == NONE ? i : *first;
                any = true;
            }
        }
        if (!rc && !any)
            rc = term_fail(&term, trace, rewrite->err);
    }
    free(of_device);
    return rc;
}

/* A name with wildcards may reach devices that have only one of the streams. */
static int partners_check(const uint32_t *firsts, struct rewrite *rewrite, const char *list)
{
    uint32_t devices = 0, partners = 0;

    for (uint32_t i = 0; i < rewrite->trace->streams.count; i++) {
        devices += firsts[i] == i;
        partners += firsts[i] != NONE && firsts[i] != i;
    }
    if (devices > 1 && (!partners || !strchr(list, '*')))
        return error_set(rewrite->err, STATUS_INPUT,
                         "the streams %s are not all of one process and device", list);
    return partners ? 0 : error_set(rewrite->err, STATUS_INPUT, "%s names only one stream", list);
}

/* An earlier merge may have emptied a named stream, and inside a graph launch the ops of one may
 * run on any. So this merges the streams that the named streams' commands are on by now. */
static void targets_find(uint32_t *outer, uint32_t *inner, const uint32_t *firsts,
                         struct rewrite *rewrite)
{
    struct graph *graph = rewrite->graph;
    const struct trace *trace = rewrite->trace;
    bool in_graph = false;

    for (uint32_t i = 0; i < trace->streams.count; i++) {
        if (firsts[i] == NONE)
            continue;

        uint32_t from = rewrite->merged_into[i], to = rewrite->merged_into[firsts[i]];
        int32_t *priority = &graph->streams.items[to].priority;

        outer[from] = inner[from] = to;
        *priority = MIN(*priority, graph->streams.items[from].priority);
    }
    array_each (command, &graph->commands) {
        uint32_t op = command_op(graph, command);

        in_graph = command_leaves_graph_open(command, in_graph);
        if (!in_graph || op == NONE)
            continue;

        uint32_t first = firsts[trace->ops.items[op].stream];

        if (first != NONE)
            inner[command->stream] = rewrite->merged_into[first];
    }
    for (uint32_t i = 0; i < trace->streams.count; i++)
        rewrite->merged_into[i] = outer[rewrite->merged_into[i]];
}

int merge_apply(struct rewrite *rewrite, const struct change *change)
{
    uint32_t count = rewrite->graph->streams.count;
    uint32_t *firsts = indexes_new(count);
    uint32_t *outer = identity_new(count), *inner = identity_new(count);
    bool failed = names_resolve(firsts, rewrite, change->value) ||
                  partners_check(firsts, rewrite, change->value);

    if (!rewrite->merged_into)
        rewrite->merged_into = identity_new(rewrite->trace->streams.count);
    if (!failed) {
        targets_find(outer, inner, firsts, rewrite);
        streams_move(rewrite, outer, inner);
    }
    free(firsts);
    free(outer);
    free(inner);
    return failed ? -1 : 0;
}
