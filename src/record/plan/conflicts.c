#include "record/plan/conflicts.h"

#include "base/number.h"
#include "trace/capture/capture.h"

struct node_degree {
    uint32_t in, out;
    uint32_t previous; /* the node that one of its edges comes from */
    bool has_other_edge;
};

/* A node that names nothing is there for some other effect. */
static bool node_may_overlap(const struct outline *outline, const struct outline_node *node)
{
    uint32_t pointers = 0;

    outline_each_word(word, outline, node)
    {
        if (word->buffer != NONE && outline->buffers.items[word->buffer].kind == BUFFER_SHARED)
            return false;
        pointers += word->buffer != NONE;
    }
    return !node->keeps_order &&
           (node->kind == CAPTURED_OP_KERNEL ? pointers > 0 : pointers == node->word_count);
}

static int places_find(struct conflict_finder *finder)
{
    const struct outline *outline = finder->outline;
    const struct outline_node *nodes = outline->nodes.items;
    struct node_degree *degrees = zeroed_try_new(outline->nodes.count, sizeof *degrees);

    if (!degrees)
        return -1;
    array_each (edge, &outline->edges) {
        degrees[edge->from].out++;
        degrees[edge->to].in++;
        degrees[edge->to].previous = edge->from;
        if (edge->kind == OUTLINE_EDGE_OTHER)
            degrees[edge->from].has_other_edge = degrees[edge->to].has_other_edge = true;
    }
    for (uint32_t i = 0; i < outline->nodes.count; i++) {
        uint32_t previous = degrees[i].previous;
        struct node_place *place = &finder->places[i];

        *place = (struct node_place){i, NONE, i};
        if (degrees[i].in != 1 || degrees[previous].out != 1 || degrees[i].has_other_edge ||
            degrees[previous].has_other_edge)
            continue;
        place->chain = finder->places[previous].chain;
        if (node_may_overlap(outline, &nodes[previous]) && node_may_overlap(outline, &nodes[i])) {
            place->region = finder->places[previous].region;
            finder->places[previous].next = i;
        }
    }
    free(degrees);
    return 0;
}

static int address_compare(const void *left, const void *right)
{
    return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

static int borders_find(struct conflict_finder *finder)
{
    uint32_t kept = 0;

    array_each (buffer, &finder->outline->buffers)
        if (array_try_push(&finder->borders, buffer->address) ||
            array_try_push(&finder->borders, buffer->end))
            return -1;
    array_sort(&finder->borders, address_compare);
    array_each (border, &finder->borders)
        if (!kept || *border != finder->borders.items[kept - 1])
            finder->borders.items[kept++] = *border;
    finder->borders.count = kept;
    return 0;
}

/* The cell that begins at ADDRESS, which is a border. */
static uint32_t cell_at(const struct conflict_finder *finder, uint64_t address)
{
    return LEADING(finder->borders.count, finder->borders.items[at] < address);
}

/* A program may keep the address of a block that it has freed, and read its result there, as
 * serving engines do. So a value counts as over only if a later block takes its place. A node that
 * keeps its order may reach any value that lives while it runs. */
static int temporaries_mark(struct conflict_finder *finder)
{
    const struct outline *outline = finder->outline;
    uint32_t *latest_births = zeroed_try_new(finder->borders.count, sizeof *latest_births);
    uint32_t *run_starts = zeroed_try_new(outline->nodes.count, sizeof *run_starts);
    uint32_t *births = indexes_try_new(outline->buffers.count);
    int rc = latest_births && run_starts && births ? 0 : -1;

    for (uint32_t i = 0; !rc && i < outline->nodes.count; i++) {
        run_starts[i] = i && finder->places[i - 1].next == i ? run_starts[i - 1] : i;
        outline_each_word(word, outline, &outline->nodes.items[i])
        {
            const struct outline_buffer *buffer =
                word->use == POINTER_WRITTEN ? &outline->buffers.items[word->buffer] : NULL;

            if (!buffer || buffer->kind != BUFFER_BLOCK || births[word->buffer] != NONE)
                continue;
            births[word->buffer] = i;
            for (uint32_t cell = cell_at(finder, buffer->address);
                 finder->borders.items[cell] < buffer->end; cell++)
                latest_births[cell] = i;
        }
    }
    for (uint32_t i = 0; !rc && i < outline->buffers.count; i++) {
        const struct outline_buffer *buffer = &outline->buffers.items[i];

        if (!buffer->relocatable || buffer->first_node == NONE ||
            run_starts[buffer->last_node] > buffer->first_node ||
            !node_may_overlap(outline, &outline->nodes.items[buffer->first_node]))
            continue;
        for (uint32_t cell = cell_at(finder, buffer->address);
             finder->borders.items[cell] < buffer->end; cell++)
            finder->movable[i] |= latest_births[cell] > buffer->last_node;
    }
    free(latest_births);
    free(run_starts);
    free(births);
    return rc;
}

/* A pointer to the end of the buffer of START cannot be told from one to the start of the next,
 * unless the node used it and has no other like it. Neither buffer moves then. */
static void end_pointers_pin(struct conflict_finder *finder, const struct outline_node *node,
                             const struct outline_word *start)
{
    const struct outline *outline = finder->outline;
    const struct outline_word *end = NULL;
    uint32_t count = 0;

    outline_each_word(word, outline, node)
    {
        if (word->value == outline->buffers.items[start->buffer].end) {
            end = word;
            count++;
        }
    }
    if (!end || (count == 1 && word_is_touched(end)))
        return;
    finder->movable[start->buffer] = false;
    if (end->buffer != NONE)
        finder->movable[end->buffer] = false;
}

static void unclear_pointers_pin(struct conflict_finder *finder)
{
    const struct outline *outline = finder->outline;

    array_each (node, &outline->nodes) {
        outline_each_word(word, outline, node)
        {
            if (word->buffer == NONE)
                continue;
            if (word->use == POINTER_UNKNOWN)
                finder->movable[word->buffer] = false;
            end_pointers_pin(finder, node, word);
        }
    }
}

int conflict_finder_open(struct conflict_finder *finder, const struct outline *outline)
{
    finder->outline = outline;
    finder->places = zeroed_try_new(outline->nodes.count, sizeof *finder->places);
    finder->movable = zeroed_try_new(outline->buffers.count, sizeof *finder->movable);
    if (!finder->places || !finder->movable || places_find(finder) || borders_find(finder) ||
        temporaries_mark(finder))
        return -1;
    unclear_pointers_pin(finder);
    return 0;
}

void conflict_finder_free(struct conflict_finder *finder)
{
    free(finder->places);
    free(finder->movable);
    array_free(&finder->borders);
}

/* An access to a cell. Each leads to the one before it, back to the latest write. */
struct cell_access {
    uint32_t node, buffer;
    uint32_t previous, write; /* accesses, or NONE; a write is its own */
};

struct conflict_sweep {
    const struct conflict_finder *finder;
    node_conflict_array *conflicts;
    ARRAY(struct cell_access) accesses;
    uint32_t *latest; /* access, for each cell and then for each buffer that has moved */
};

static int conflict_add(struct conflict_sweep *sweep, uint32_t earlier,
                        const struct cell_access *later)
{
    const struct cell_access *access = &sweep->accesses.items[earlier];
    struct node_conflict conflict = {access->node, later->node, access->buffer, later->buffer};

    return conflict.from == conflict.to ? 0 : array_try_push(sweep->conflicts, conflict);
}

static int cell_visit(struct conflict_sweep *sweep, uint32_t cell, uint32_t node,
                      const struct outline_word *word)
{
    const struct node_place *places = sweep->finder->places;
    const struct cell_access *accesses = sweep->accesses.items;
    struct cell_access access = {node, word->buffer, sweep->latest[cell], NONE};

    if (access.previous != NONE &&
        places[accesses[access.previous].node].region != places[node].region)
        access.previous = NONE;
    if (word->use == POINTER_READ) {
        access.write = access.previous == NONE ? NONE : accesses[access.previous].write;
        if (access.write != NONE && conflict_add(sweep, access.write, &access))
            return -1;
    } else {
        for (; access.previous != NONE; access.previous = accesses[access.previous].previous)
            if (conflict_add(sweep, access.previous, &access))
                return -1;
        access.write = sweep->accesses.count;
    }
    sweep->latest[cell] = sweep->accesses.count;
    return array_try_push(&sweep->accesses, access);
}

static int node_visit(struct conflict_sweep *sweep, uint32_t node, const bool *moved)
{
    const struct conflict_finder *finder = sweep->finder;
    const struct outline *outline = finder->outline;

    outline_each_word(word, outline, &outline->nodes.items[node])
    {
        if (word->buffer == NONE)
            continue;

        const struct outline_buffer *buffer = &outline->buffers.items[word->buffer];
        bool apart = moved[word->buffer];
        uint32_t cell =
            apart ? finder->borders.count + word->buffer : cell_at(finder, buffer->address);

        for (uint32_t end = apart ? cell + 1 : cell_at(finder, buffer->end); cell < end; cell++)
            if (cell_visit(sweep, cell, node, word))
                return -1;
    }
    return 0;
}

int node_conflicts_find(node_conflict_array *conflicts, const struct conflict_finder *finder,
                        const bool *moved)
{
    const struct outline *outline = finder->outline;
    struct conflict_sweep sweep = {
        .finder = finder,
        .conflicts = conflicts,
        .latest = indexes_try_new((size_t)finder->borders.count + outline->buffers.count)};
    int rc = sweep.latest ? array_try_reserve(&sweep.accesses, outline->nodes.count) : -1;

    conflicts->count = 0;
    for (uint32_t first = 0; first < outline->nodes.count; first++)
        for (uint32_t node = first; !rc && node != NONE && finder->places[first].region == first;
             node = finder->places[node].next)
            rc = node_visit(&sweep, node, moved);
    array_free(&sweep.accesses);
    free(sweep.latest);
    return rc;
}
