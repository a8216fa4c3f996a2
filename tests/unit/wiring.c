/* A plan's edges and relocations, on random graphs with an allocator that reuses its blocks. The
 * oracle runs the nodes on a small memory, in the program's order and in random ones that the new
 * edges allow. A node writes through every pointer that it is not known only to read. */
#include "record/plan/wiring.h"
#include "base/map.h"
#include "base/random.h"
#include "record/plan/match.h"
#include "support/unit.h"
#include "trace/capture/capture.h"

enum {
    NODES = 60,
    UNIT_BYTES = RELOCATION_ALIGNMENT / 2,
    UNITS = 40, /* of the program's memory; the relocated ones follow */
    MEMORY_UNITS = UNITS + 8 * NODES,
    BASE = 1 << 20,
    ORDERS = 8,
};

struct random_graph {
    struct random random;
    struct outline outline;
    uint32_t owners[UNITS]; /* the buffer that has each unit now, or NONE */
    index_array live;
};

static uint32_t unit_of(uint64_t address)
{
    return (uint32_t)((address - BASE) / UNIT_BYTES);
}

static void units_give(struct random_graph *graph, uint32_t buffer, uint32_t owner)
{
    const struct outline_buffer *given = &graph->outline.buffers.items[buffer];

    for (uint32_t unit = unit_of(given->address); unit < unit_of(given->end); unit++)
        graph->owners[unit] = owner;
}

/* The first fit, or NONE. */
static uint32_t block_allocate(struct random_graph *graph, uint32_t node)
{
    uint32_t units = 1 + random_below(&graph->random, 3), run = 0, end = 0;

    while (end < UNITS && run < units)
        run = graph->owners[end++] == NONE ? run + 1 : 0;
    if (run < units)
        return NONE;

    uint32_t buffer = graph->outline.buffers.count;

    array_push(&graph->outline.buffers,
               (struct outline_buffer){BASE + (end - units) * UNIT_BYTES, BASE + end * UNIT_BYTES,
                                       node, NONE, BUFFER_BLOCK,
                                       random_below(&graph->random, 8) > 0});
    array_push(&graph->live, buffer);
    units_give(graph, buffer, buffer);
    return buffer;
}

static void pointer_add(struct random_graph *graph, uint32_t buffer, enum pointer_use use)
{
    struct outline *outline = &graph->outline;

    array_push(&outline->words,
               (struct outline_word){outline->buffers.items[buffer].address, buffer, use, 0, 0});
    outline->nodes.items[outline->nodes.count - 1].word_count++;
}

static void node_add(struct random_graph *graph, uint32_t node)
{
    static const enum pointer_use rare[] = {POINTER_UNKNOWN, POINTER_UNTOUCHED, POINTER_WRITTEN};
    struct random *random = &graph->random;
    struct outline *outline = &graph->outline;
    index_array *live = &graph->live;

    array_push(&outline->nodes, (struct outline_node){.first_word = outline->words.count,
                                                      .kind = CAPTURED_OP_KERNEL,
                                                      .branch = random_below(random, 4),
                                                      .keeps_order = !random_below(random, 20)});
    for (uint32_t i = random_below(random, 3); live->count && i; i--)
        pointer_add(graph, live->items[random_below(random, live->count)],
                    random_below(random, 6) ? POINTER_READ : rare[random_below(random, 3)]);

    uint32_t result = block_allocate(graph, node);

    if (result != NONE)
        pointer_add(graph, result, POINTER_WRITTEN);
    while (live->count > random_below(random, 12) && node + 1 < NODES) {
        uint32_t *freed = &live->items[random_below(random, live->count)];

        outline->buffers.items[*freed].last_node = node;
        units_give(graph, *freed, NONE);
        *freed = live->items[--live->count];
    }
}

/* A chain, in which some pairs of nodes that are no part of any value run side by side. */
static struct outline outline_make(uint64_t seed)
{
    struct random_graph graph = {.random = {seed}};
    struct outline *outline = &graph.outline;

    memset(graph.owners, 0xff, sizeof graph.owners);
    for (uint32_t node = 0; node < NODES; node++) {
        if (node && node + 2 < NODES && !random_below(&graph.random, 25)) {
            array_push(&outline->nodes, (struct outline_node){.first_word = outline->words.count});
            array_push(&outline->edges, (struct outline_edge){node - 1, node, OUTLINE_EDGE_FULL});
            array_push(&outline->edges, (struct outline_edge){node, node + 2, OUTLINE_EDGE_FULL});
            node_add(&graph, ++node);
            array_push(&outline->edges, (struct outline_edge){node - 2, node, OUTLINE_EDGE_FULL});
            node++;
        }
        node_add(&graph, node);
        if (node)
            array_push(&outline->edges, (struct outline_edge){node - 1, node, OUTLINE_EDGE_FULL});
    }
    array_each (buffer, &graph.live)
        outline->buffers.items[*buffer].first_node = NONE;
    array_sort(&outline->edges, outline_edge_compare);
    array_free(&graph.live);
    return graph.outline;
}

static uint64_t *buffer_memory(uint64_t *memory, const struct outline *outline,
                               const struct wiring *wiring, uint32_t buffer, uint32_t *units)
{
    const struct outline_buffer *own = &outline->buffers.items[buffer];

    *units = unit_of(own->end) - unit_of(own->address);
    if (!wiring || wiring->offsets[buffer] == NOT_RELOCATED)
        return memory + unit_of(own->address);
    require(wiring->offsets[buffer] + (int64_t)(own->end - own->address) <=
            wiring->relocated_bytes);
    require(wiring->offsets[buffer] % RELOCATION_ALIGNMENT ==
            (int64_t)(own->address % RELOCATION_ALIGNMENT));
    return memory + UNITS + wiring->offsets[buffer] / UNIT_BYTES;
}

/* Returns a hash of what the node has read. Its last pointer may be to a new block, which it does
 * not read. */
static uint64_t node_run(uint64_t *memory, const struct outline *outline,
                         const struct wiring *wiring, uint32_t index, const uint32_t *births)
{
    const struct outline_node *node = &outline->nodes.items[index];
    uint64_t hash = index;
    uint32_t units;

    outline_each_word(word, outline, node)
    {
        const uint64_t *bytes = buffer_memory(memory, outline, wiring, word->buffer, &units);

        if (births[word->buffer] != index)
            hash = hash_mix(hash) + hash_bytes(bytes, units * sizeof *bytes);
    }
    outline_each_word(word, outline, node)
    {
        uint64_t *bytes = buffer_memory(memory, outline, wiring, word->buffer, &units);

        for (uint32_t i = 0; word->use != POINTER_READ && i < units; i++)
            bytes[i] = hash_mix(hash + i);
    }
    return hash;
}

/* For each node, a bit for each that precedes it. */
static void ancestors_find(uint64_t *ancestors, const outline_edge_array *edges)
{
    memset(ancestors, 0, NODES * sizeof *ancestors);
    array_each (edge, edges)
        ancestors[edge->to] |= ancestors[edge->from] | UINT64_C(1) << edge->from;
}

/* Hashes what each node reads, and what the values hold that nothing has taken the place of. */
static uint64_t graph_run(const struct outline *outline, const struct wiring *wiring,
                          struct random *random)
{
    uint64_t memory[MEMORY_UNITS] = {0}, ancestors[NODES], done = 0, hash = 0;
    uint32_t births[NODES], units;

    memset(births, 0xff, sizeof births);
    for (uint32_t node = NODES; node--;)
        outline_each_word(word, outline, &outline->nodes.items[node]) births[word->buffer] = node;
    ancestors_find(ancestors, wiring ? &wiring->edges : &outline->edges);
    while (done + 1 != UINT64_C(1) << NODES) {
        uint32_t node = random_below(random, NODES);

        if (done >> node & 1 || ancestors[node] & ~done)
            continue;
        hash += hash_mix(node_run(memory, outline, wiring, node, births));
        done |= UINT64_C(1) << node;
    }
    array_each (buffer, &outline->buffers) {
        bool replaced = false;
        const uint64_t *bytes =
            buffer_memory(memory, outline, NULL, array_index(&outline->buffers, buffer), &units);

        for (const struct outline_buffer *later = buffer + 1;
             later < outline->buffers.items + outline->buffers.count; later++)
            replaced |= later->address < buffer->end && buffer->address < later->end;
        hash += replaced ? 0 : hash_bytes(bytes, units * sizeof *bytes);
    }
    return hash;
}

static void order_check(const struct outline *outline, const struct wiring *wiring)
{
    uint64_t before[NODES], after[NODES], ordered = 0;

    ancestors_find(before, &outline->edges);
    ancestors_find(after, &wiring->edges);
    for (uint32_t node = 0; node < NODES; node++)
        ordered |= (uint64_t)outline->nodes.items[node].keeps_order << node;
    for (uint32_t node = 0; node < NODES; node++) {
        assert_false(after[node] & ~before[node]);
        assert_false(before[node] & ~after[node] & (ordered >> node & 1 ? UINT64_MAX : ordered));
    }
    array_each (buffer, &outline->buffers)
        if (wiring->offsets[array_index(&outline->buffers, buffer)] != NOT_RELOCATED)
            for (uint32_t node = buffer->first_node; node <= buffer->last_node; node++)
                require(buffer->relocatable && node < NODES && !(ordered >> node & 1));
}

static void every_order_that_the_edges_allow_gives_the_programs_results(void **state)
{
    uint64_t seeds = seeds_wanted(400), relaxed = 0, relocating = 0;

    (void)state;
    for (uint64_t seed = 0; seed < seeds; seed++) {
        struct outline outline = outline_make(seed);
        struct wiring wiring = {0};
        struct random random = {seed};
        uint64_t expected = graph_run(&outline, NULL, &random);

        require(!wiring_make(&wiring, &outline));
        order_check(&outline, &wiring);
        for (int i = 0; i < ORDERS; i++)
            if (graph_run(&outline, &wiring, &random) != expected)
                fail_msg("seed %lu", seed);
        relaxed += !outline_edges_equal(&outline.edges, &wiring.edges);
        relocating += wiring.relocated_bytes > 0;
        wiring_free(&wiring);
        outline_free(&outline);
    }
    assert_true(relaxed > seeds / 2 && relocating > seeds / 2);
}

static void pointers_match_by_offset_and_sharing_and_not_by_address(void **state)
{
    struct outline planned = outline_make(1), seen;
    struct outline_word *read = NULL;

    (void)state;
    require(!outline_copy(&seen, &planned));
    array_each (buffer, &seen.buffers) {
        buffer->address += BASE;
        buffer->end += BASE;
    }
    array_each (word, &seen.words) {
        word->value += BASE;
        word->in_struct = IGNORE_WORD;
        read = word->use == POINTER_READ && word->buffer ? word : read;
    }
    require(read);
    assert_int_equal(outline_match(&planned, &seen, 0), 0);
    read->value += 8;
    assert_int_equal(outline_match(&planned, &seen, 1), NONE);
    *read = (struct outline_word){.value = seen.buffers.items->address, .buffer = 0};
    assert_int_equal(outline_match(&planned, &seen, 1), NONE);
    outline_free(&planned);
    outline_free(&seen);
}

static void a_node_that_differs_inside_a_struct_keeps_its_order(void **state)
{
    struct outline planned = outline_make(1), seen;
    struct outline_node *node = planned.nodes.items;

    (void)state;
    node->keeps_order = false;
    planned.words.items[node->first_word] =
        (struct outline_word){.value = 3, .buffer = NONE, .in_struct = IGNORE_HIGH_HALF};
    require(!outline_copy(&seen, &planned));

    uint64_t *value = &seen.words.items[node->first_word].value;

    *value = 4;
    assert_int_equal(outline_match(&planned, &seen, 1), NONE);
    *value = UINT64_C(0x900000003);
    assert_int_equal(outline_match(&planned, &seen, 0), NONE);
    assert_int_equal(outline_match(&planned, &seen, 1), 1);
    assert_true(seen.nodes.items->keeps_order);
    outline_free(&planned);
    outline_free(&seen);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_order_that_the_edges_allow_gives_the_programs_results),
        cmocka_unit_test(pointers_match_by_offset_and_sharing_and_not_by_address),
        cmocka_unit_test(a_node_that_differs_inside_a_struct_keeps_its_order),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
