/* Each node follows the one before it on its branch, and those with which it conflicts if every
 * temporary has memory of its own. Then only those temporaries move that this order needs to. */
#include "record/plan/wiring.h"

#include <string.h>

#include "base/number.h"
#include "record/plan/conflicts.h"

enum {
    /* Moving a value shows the conflicts that it hid. After this many rounds, all values move. */
    MOVE_ROUNDS = 16
};

/* A node, or NONE, for each branch. */
struct branch_nodes {
    uint32_t of[PLAN_BRANCH_LIMIT];
};

struct wired_node {
    uint32_t
        clock[PLAN_BRANCH_LIMIT];  /* on each branch of its region, those below this precede it */
    bool follows, is_followed;     /* in its region */
    uint32_t old_edges, new_edges; /* into it */
};

struct wiring_builder {
    const struct outline *outline;
    struct wiring *wiring;
    struct conflict_finder finder;
    node_conflict_array conflicts;
    struct wired_node *nodes;
    bool *moved; /* for each buffer */
};

static struct branch_nodes branch_nodes_none(void)
{
    struct branch_nodes none;

    memset(&none, 0xff, sizeof none);
    return none;
}

static uint32_t branch_of(const struct wiring_builder *builder, uint32_t node)
{
    return builder->outline->nodes.items[node].branch;
}

static bool node_precedes(const struct wiring_builder *builder, uint32_t earlier, uint32_t later)
{
    const struct node_place *places = builder->finder.places;

    if (earlier >= later || places[earlier].chain != places[later].chain)
        return false;
    return places[earlier].region != places[later].region ||
           builder->nodes[later].clock[branch_of(builder, earlier)] > earlier;
}

static int edge_add(struct wiring_builder *builder, uint32_t from, uint32_t to)
{
    builder->nodes[to].new_edges++;
    return array_try_push(&builder->wiring->edges,
                          (struct outline_edge){from, to, OUTLINE_EDGE_FULL});
}

/* Has NODE follow SOURCES, with no edge that another implies. */
static int node_wire(struct wiring_builder *builder, uint32_t node,
                     const struct branch_nodes *sources)
{
    struct wired_node *wired = &builder->nodes[node];

    for (uint32_t branch = 0; branch < PLAN_BRANCH_LIMIT; branch++) {
        uint32_t source = sources->of[branch];
        bool needed = source != NONE;

        for (uint32_t other = 0; needed && other < PLAN_BRANCH_LIMIT; other++)
            needed =
                sources->of[other] == NONE || !node_precedes(builder, source, sources->of[other]);
        if (!needed)
            continue;
        if (edge_add(builder, source, node))
            return -1;
        wired->follows = builder->nodes[source].is_followed = true;
        for (uint32_t i = 0; i < PLAN_BRANCH_LIMIT; i++)
            wired->clock[i] = MAX(wired->clock[i], builder->nodes[source].clock[i]);
    }
    wired->clock[branch_of(builder, node)] = node + 1;
    return 0;
}

/* *NEXT is the first conflict of the region that begins at FIRST, and moves past its last. */
static int region_wire(struct wiring_builder *builder, uint32_t first, uint32_t *next)
{
    const node_conflict_array *conflicts = &builder->conflicts;
    struct branch_nodes tails = branch_nodes_none();

    for (uint32_t node = first; node != NONE; node = builder->finder.places[node].next) {
        struct branch_nodes sources = branch_nodes_none();
        uint32_t branch = branch_of(builder, node);

        sources.of[branch] = tails.of[branch];
        for (; *next < conflicts->count && conflicts->items[*next].to == node; ++*next) {
            uint32_t from = conflicts->items[*next].from;
            uint32_t *source = &sources.of[branch_of(builder, from)];

            *source = *source == NONE ? from : MAX(*source, from);
        }
        if (node_wire(builder, node, &sources))
            return -1;
        tails.of[branch] = node;
    }
    return 0;
}

/* The nodes with which the region of NODE begins, or those with which it ENDS. */
static struct branch_nodes region_border(const struct wiring_builder *builder, uint32_t node,
                                         bool ends)
{
    const struct node_place *places = builder->finder.places;
    struct branch_nodes border = branch_nodes_none();

    for (node = places[node].region; node != NONE; node = places[node].next)
        if (!(ends ? builder->nodes[node].is_followed : builder->nodes[node].follows))
            border.of[branch_of(builder, node)] = node;
    return border;
}

/* All of a region follows all of each one that its first node followed. */
static int regions_join(struct wiring_builder *builder, const struct outline_edge *edge)
{
    struct branch_nodes from = region_border(builder, edge->from, true);
    struct branch_nodes to = region_border(builder, edge->to, false);

    for (uint32_t i = 0; i < PLAN_BRANCH_LIMIT; i++)
        for (uint32_t j = 0; from.of[i] != NONE && j < PLAN_BRANCH_LIMIT; j++)
            if (to.of[j] != NONE && edge_add(builder, from.of[i], to.of[j]))
                return -1;
    return 0;
}

/* A full edge orders all that a programmatic one does, and takes its place where the node has got
 * further edges. An edge of another kind is between two regions of one node each. */
static void edge_kinds_keep(struct wiring_builder *builder)
{
    outline_edge_array *edges = &builder->wiring->edges;

    array_each (old, &builder->outline->edges) {
        const struct wired_node *to = &builder->nodes[old->to];
        struct outline_edge *kept =
            bsearch(old, edges->items, edges->count, sizeof *old, outline_edge_compare);

        if (kept && (old->kind == OUTLINE_EDGE_OTHER || to->new_edges == to->old_edges))
            kept->kind = old->kind;
    }
}

static int edges_make(struct wiring_builder *builder)
{
    const struct outline *outline = builder->outline;
    const struct node_place *places = builder->finder.places;
    uint32_t conflict = 0;

    if (array_try_reserve(&builder->wiring->edges, outline->edges.count) ||
        node_conflicts_find(&builder->conflicts, &builder->finder, builder->finder.movable))
        return -1;
    for (uint32_t node = 0; node < outline->nodes.count; node++)
        if (places[node].region == node && region_wire(builder, node, &conflict))
            return -1;
    array_each (edge, &outline->edges) {
        builder->nodes[edge->to].old_edges++;
        if (places[edge->from].region != places[edge->to].region && regions_join(builder, edge))
            return -1;
    }
    array_sort(&builder->wiring->edges, outline_edge_compare);
    edge_kinds_keep(builder);
    return 0;
}

/* Of two values that are now in each other's way, the earlier one moves if it can. */
static int moves_choose(struct wiring_builder *builder)
{
    const bool *movable = builder->finder.movable;

    for (int round = 0; round < MOVE_ROUNDS; round++) {
        bool ordered = true;

        if (node_conflicts_find(&builder->conflicts, &builder->finder, builder->moved))
            return -1;
        array_each (conflict, &builder->conflicts) {
            uint32_t buffer =
                movable[conflict->from_buffer] ? conflict->from_buffer : conflict->to_buffer;

            if (!node_precedes(builder, conflict->from, conflict->to)) {
                builder->moved[buffer] = movable[buffer];
                ordered = false;
            }
        }
        if (ordered)
            return 0;
    }
    memcpy(builder->moved, movable, builder->outline->buffers.count * sizeof *movable);
    return 0;
}

struct value_users {
    struct branch_nodes first, last;
};

struct value_slot {
    int64_t offset, size_bytes;
    const struct value_users *occupant; /* the latest */
};

static bool value_precedes(const struct wiring_builder *builder, const struct value_users *earlier,
                           const struct value_users *later)
{
    for (uint32_t i = 0; i < PLAN_BRANCH_LIMIT; i++)
        for (uint32_t j = 0; earlier->last.of[i] != NONE && j < PLAN_BRANCH_LIMIT; j++)
            if (later->first.of[j] != NONE &&
                !node_precedes(builder, earlier->last.of[i], later->first.of[j]))
                return false;
    return true;
}

static void users_find(struct value_users *users, const struct outline *outline)
{
    for (uint32_t i = 0; i < outline->buffers.count; i++)
        users[i].first = users[i].last = branch_nodes_none();
    array_each (node, &outline->nodes) {
        outline_each_word(word, outline, node)
        {
            uint32_t index = array_index(&outline->nodes, node);

            if (word->buffer == NONE)
                continue;
            users[word->buffer].last.of[node->branch] = index;
            if (users[word->buffer].first.of[node->branch] == NONE)
                users[word->buffer].first.of[node->branch] = index;
        }
    }
}

/* Values that follow each other share a slot. Each takes the smallest that is free and fits. */
static int offsets_assign(struct wiring_builder *builder, struct value_users *users)
{
    const struct outline *outline = builder->outline;
    struct wiring *wiring = builder->wiring;
    ARRAY(struct value_slot) slots = {0};

    if (array_try_reserve(&slots, outline->buffers.count))
        return -1;
    users_find(users, outline);
    for (uint32_t i = 0; i < outline->buffers.count; i++) {
        const struct outline_buffer *buffer = &outline->buffers.items[i];
        int64_t lead_bytes = (int64_t)(buffer->address % RELOCATION_ALIGNMENT);
        int64_t size_bytes = lead_bytes + (int64_t)(buffer->end - buffer->address);
        struct value_slot *best = NULL;

        wiring->offsets[i] = NOT_RELOCATED;
        if (!builder->moved[i])
            continue;
        array_each (slot, &slots)
            if (slot->size_bytes >= size_bytes && (!best || slot->size_bytes < best->size_bytes) &&
                value_precedes(builder, slot->occupant, &users[i]))
                best = slot;
        if (!best) {
            best = &slots.items[slots.count++];
            best->offset = wiring->relocated_bytes;
            best->size_bytes = DIVIDE_UP(size_bytes, RELOCATION_ALIGNMENT) * RELOCATION_ALIGNMENT;
            wiring->relocated_bytes += best->size_bytes;
        }
        best->occupant = &users[i];
        wiring->offsets[i] = best->offset + lead_bytes;
    }
    array_free(&slots);
    return 0;
}

int wiring_make(struct wiring *wiring, const struct outline *outline)
{
    struct value_users *users = zeroed_try_new(outline->buffers.count, sizeof *users);
    struct wiring_builder builder = {
        .outline = outline,
        .wiring = wiring,
        .nodes = zeroed_try_new(outline->nodes.count, sizeof *builder.nodes),
        .moved = zeroed_try_new(outline->buffers.count, sizeof *builder.moved),
    };

    wiring->offsets = zeroed_try_new(outline->buffers.count, sizeof *wiring->offsets);

    bool failed = !users || !builder.nodes || !builder.moved || !wiring->offsets ||
                  conflict_finder_open(&builder.finder, outline) || edges_make(&builder) ||
                  moves_choose(&builder) || offsets_assign(&builder, users);

    conflict_finder_free(&builder.finder);
    array_free(&builder.conflicts);
    free(builder.nodes);
    free(builder.moved);
    free(users);
    return failed ? -1 : 0;
}

void wiring_free(struct wiring *wiring)
{
    array_free(&wiring->edges);
    free(wiring->offsets);
    wiring->offsets = NULL;
}
