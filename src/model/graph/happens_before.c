/* Keeps from one pass of vector clocks each captured op's clock, and when the host waited for it.
 */
#include "model/graph/happens_before.h"

#include <assert.h>
#include <string.h>

#include "base/map.h"
#include "base/number.h"
#include "model/graph/clock_pass.h"

enum {
    FEW_OPS = 8 /* are compared sooner than their chain is tested */
};

struct chain_entry {
    int64_t awaited_ns, synced_ns;
    uint32_t captured;
    uint32_t earliest; /* the lowest captured op from here to the end of the chain */
};
typedef ARRAY(struct chain_entry) chain_entry_array;

struct happens_before {
    ARRAY(chain_entry_array) chains;
    uint32_t *chain_of, *position_of; /* for each captured op */
    uint32_t *clocks;                 /* for each captured op, at its start */
};

static void chains_fill(struct happens_before *order, const struct clock_pass *pass)
{
    while (order->chains.count < pass->width)
        array_push(&order->chains, (chain_entry_array){0});
    for (uint32_t i = pass->begin; i < pass->end; i++) {
        uint32_t captured = clock_pass_launched(pass, i);

        if (captured == NONE)
            continue;
        order->chain_of[captured] = pass->chain_of[captured];
        order->position_of[captured] = pass->position_of[captured];
        array_push(&order->chains.items[pass->chain_of[captured]],
                   (struct chain_entry){INT64_MAX, INT64_MAX, captured, captured});
    }
    array_each (chain, &order->chains)
        for (uint32_t i = chain->count; i > 1; i--)
            chain->items[i - 2].earliest =
                MIN(chain->items[i - 2].earliest, chain->items[i - 1].earliest);
}

/* Waits begin in order, but those of several threads need not return in it. */
static void awaited_note(struct happens_before *order, int64_t end_ns, bool is_query,
                         const uint32_t *clock)
{
    array_each (chain, &order->chains) {
        for (uint32_t i = *clock; i && chain->items[i - 1].awaited_ns > end_ns; i--)
            chain->items[i - 1].awaited_ns = end_ns;
        for (uint32_t i = *clock++; !is_query && i && chain->items[i - 1].synced_ns > end_ns; i--)
            chain->items[i - 1].synced_ns = end_ns;
    }
}

static void row_note(struct happens_before *order, const struct clock_pass *pass, uint32_t index)
{
    const struct command *command = &pass->graph->commands.items[index];
    uint32_t captured = clock_pass_launched(pass, index);

    if (captured != NONE) {
        uint32_t *clock = order->clocks + captured * pass->width;

        memcpy(clock, pass->rows[index], pass->width * sizeof *clock);
        clock[order->chain_of[captured]]--;
    } else if (command_syncs(command) && command->call != NONE) {
        awaited_note(order, pass->graph->trace->calls.items[command->call].end_ns,
                     command->flags & COMMAND_POLLED, pass->rows[index]);
    }
}

static void row_release(struct clock_pass *pass, uint32_t *readers, uint32_t index)
{
    if (index != NONE && !--readers[index])
        free(pass->rows[index]);
}

/* A row is kept until the commands with edges from it, and its thread's next, have read it. */
static void clocks_propagate(struct happens_before *order, struct clock_pass *pass)
{
    const struct graph *graph = pass->graph;
    uint32_t *readers = zeroed_new(graph->commands.count, sizeof *readers);
    uint32_t *latest = indexes_new(graph->threads.count);

    array_each (edge, &pass->deps.edges)
        if (edge->kind != DEP_COLLECTIVE)
            readers[edge->from]++;
    for (uint32_t i = pass->begin; i < pass->end; i++) {
        uint32_t *previous = &latest[graph->commands.items[i].thread];

        if (graph->commands.items[i].kind == COMMAND_GAP)
            continue;
        pass->rows[i] = zeroed_new(pass->row_length, sizeof *pass->rows[i]);
        clock_pass_visit(pass, i, *previous == NONE ? NULL : pass->rows[*previous], pass->rows[i]);
        row_note(order, pass, i);
        dep_each (edge, &pass->deps, i)
            if (edge->kind != DEP_COLLECTIVE)
                row_release(pass, readers, edge->from);
        row_release(pass, readers, *previous);
        *previous = i;
        readers[i]++;
    }
    for (uint32_t thread = 0; thread < graph->threads.count; thread++)
        row_release(pass, readers, latest[thread]);
    free(readers);
    free(latest);
}

struct happens_before *happens_before_new(const struct graph *graph)
{
    uint32_t captured_count = graph->trace->capture->captured_ops.count;
    struct happens_before *order = zeroed_new(1, sizeof *order);
    struct clock_pass pass = clock_pass_new(graph);

    order->chain_of = indexes_new(captured_count);
    order->position_of = indexes_new(captured_count);
    order->clocks = zeroed_new(captured_count * pass.width, sizeof *order->clocks);
    chains_fill(order, &pass);
    clocks_propagate(order, &pass);
    clock_pass_free(&pass);
    return order;
}

void happens_before_free(struct happens_before *order)
{
    if (!order)
        return;
    array_each (chain, &order->chains)
        array_free(chain);
    array_free(&order->chains);
    free(order->chain_of);
    free(order->position_of);
    free(order->clocks);
    free(order);
}

static const uint32_t *clock_of(const struct happens_before *order, uint32_t captured)
{
    return order->clocks + (size_t)captured * order->chains.count;
}

bool happens_before(const struct happens_before *order, uint32_t first, uint32_t second)
{
    assert(order->chain_of[first] != NONE && order->chain_of[second] != NONE);
    return order->position_of[first] < clock_of(order, second)[order->chain_of[first]];
}

uint32_t happens_before_chain_count(const struct happens_before *order)
{
    return order->chains.count;
}

uint32_t happens_before_chain(const struct happens_before *order, uint32_t captured)
{
    return order->chain_of[captured];
}

void happens_before_concurrent(const struct happens_before *order, uint32_t captured,
                               chain_test *matters, const void *context, index_array *concurrent)
{
    const uint32_t *clock = clock_of(order, captured);

    concurrent->count = 0;
    array_each (chain, &order->chains) {
        uint32_t first = *clock++;

        if (first + FEW_OPS < chain->count && chain->items[first + FEW_OPS].earliest < captured &&
            !matters(context, array_index(&order->chains, chain), captured))
            continue;
        for (uint32_t i = first; i < chain->count && chain->items[i].earliest < captured; i++)
            if (chain->items[i].captured < captured)
                array_push(concurrent, chain->items[i].captured);
    }
}

/* An op of the part that a chain of a changed relation has in common with one of the original. */
struct common_entry {
    uint32_t captured;
    /* Of the part's ops up to here: the highest, and the last in the original chain. */
    uint32_t highest, last;
};
typedef ARRAY(struct common_entry) common_part;
typedef ARRAY(common_part) common_part_array;

static common_part_array common_parts_find(const struct happens_before *before,
                                           const struct happens_before *after)
{
    common_part_array parts = {0};
    struct map indexes = {0};

    array_each (chain, &after->chains) {
        array_each (entry, chain) {
            uint32_t op = entry->captured;
            uint32_t index = map_get(&indexes, before->chain_of[op], after->chain_of[op]);
            struct common_entry added = {op, op, op};

            if (before->chain_of[op] == NONE)
                continue;
            if (index >= parts.count) {
                map_put(&indexes, before->chain_of[op], after->chain_of[op], index = parts.count);
                array_push(&parts, (common_part){0});
            } else {
                struct common_entry previous =
                    parts.items[index].items[parts.items[index].count - 1];

                added.highest = MAX(op, previous.highest);
                if (before->position_of[previous.last] > before->position_of[op])
                    added.last = previous.last;
            }
            array_push(&parts.items[index], added);
        }
    }
    map_free(&indexes);
    return parts;
}

uint32_t *happens_before_horizons(const struct happens_before *before,
                                  const struct happens_before *after, uint32_t count)
{
    common_part_array parts = common_parts_find(before, after);
    uint32_t *horizons = indexes_new(count);

    for (uint32_t op = 0; op < count; op++)
        horizons[op] = op;
    array_each (part, &parts) {
        for (uint32_t op = 0; op < count; op++) {
            if (before->chain_of[op] == NONE || after->chain_of[op] == NONE)
                continue;

            uint32_t unordered =
                LEADING(part->count, !happens_before(after, op, part->items[at].captured));

            if (unordered && happens_before(before, op, part->items[unordered - 1].last))
                horizons[op] = MAX(horizons[op], part->items[unordered - 1].highest);
        }
        array_free(part);
    }
    array_free(&parts);
    return horizons;
}

static const struct chain_entry *entry_of(const struct happens_before *order, uint32_t captured)
{
    return &order->chains.items[order->chain_of[captured]].items[order->position_of[captured]];
}

int64_t happens_before_awaited_ns(const struct happens_before *order, uint32_t captured)
{
    return entry_of(order, captured)->awaited_ns;
}

int64_t happens_before_synced_ns(const struct happens_before *order, uint32_t captured)
{
    return entry_of(order, captured)->synced_ns;
}
