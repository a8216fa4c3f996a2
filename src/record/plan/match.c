#include "record/plan/match.h"

struct buffer_pairing {
    const struct outline *planned, *seen;
    uint32_t *to_seen, *to_planned; /* for each buffer, its partner or NONE */
    bool *paired;                   /* for each word: both have the same pointer there */
};

static bool structures_are_equal(const struct outline *planned, const struct outline *seen)
{
    if (planned->nodes.count != seen->nodes.count ||
        !outline_edges_equal(&planned->edges, &seen->edges))
        return false;
    for (uint32_t i = 0; i < seen->nodes.count; i++) {
        const struct outline_node *a = &planned->nodes.items[i], *b = &seen->nodes.items[i];

        if (a->kind != b->kind || a->name != b->name || a->shape != b->shape ||
            a->word_count != b->word_count)
            return false;
    }
    return true;
}

/* Pairs the buffers of the words at INDEX, unless they have other partners. */
static bool pointers_pair(struct buffer_pairing *pairing, uint32_t index)
{
    const struct outline_word *a = &pairing->planned->words.items[index];
    const struct outline_word *b = &pairing->seen->words.items[index];

    if (a->buffer == NONE || b->buffer == NONE)
        return false;

    const struct outline_buffer *ours = &pairing->planned->buffers.items[a->buffer];
    const struct outline_buffer *theirs = &pairing->seen->buffers.items[b->buffer];

    if (ours->kind != theirs->kind || a->value - ours->address != b->value - theirs->address)
        return false;
    if (pairing->to_seen[a->buffer] == NONE && pairing->to_planned[b->buffer] == NONE) {
        pairing->to_seen[a->buffer] = b->buffer;
        pairing->to_planned[b->buffer] = a->buffer;
    }
    return pairing->paired[index] = pairing->to_seen[a->buffer] == b->buffer;
}

/* How many of NODE's words point into BUFFER; with PAIRED, only of those. */
static uint32_t pointers_count(const struct outline *planned, const struct outline_node *node,
                               uint32_t buffer, const bool *paired)
{
    uint32_t count = 0;

    outline_each_word(word, planned, node)
    {
        count += word->buffer == buffer && (!paired || paired[array_index(&planned->words, word)]);
    }
    return count;
}

/* Pairs the touched pointers that are the ONLY ones of their node into their buffer, or all. */
static void touched_pair(struct buffer_pairing *pairing, bool only)
{
    const struct outline *planned = pairing->planned;

    array_each (node, &planned->nodes) {
        outline_each_word(word, planned, node)
        {
            if (word_is_touched(word) &&
                (!only || pointers_count(planned, node, word->buffer, NULL) == 1))
                pointers_pair(pairing, array_index(&planned->words, word));
        }
    }
}

static bool touched_are_paired(const struct buffer_pairing *pairing)
{
    const struct outline *planned = pairing->planned;

    array_each (node, &planned->nodes) {
        outline_each_word(word, planned, node)
        {
            if (word_is_touched(word) && !pairing->paired[array_index(&planned->words, word)] &&
                !pointers_count(planned, node, word->buffer, pairing->paired))
                return false;
        }
    }
    return true;
}

/* Uninitialised arguments often hold stale copies of a node's own pointers, and no footprint says
 * which copy it used. So one for each buffer has to pair. Those that are known to be real go first,
 * so that a stale one takes no buffer's partner. */
static bool pairing_find(struct buffer_pairing *pairing)
{
    const struct outline *planned = pairing->planned;

    if (!structures_are_equal(planned, pairing->seen))
        return false;
    pairing->to_seen = indexes_try_new(planned->buffers.count);
    pairing->to_planned = indexes_try_new(pairing->seen->buffers.count);
    pairing->paired = zeroed_try_new(planned->words.count, sizeof *pairing->paired);
    if (!pairing->to_seen || !pairing->to_planned || !pairing->paired)
        return false;
    touched_pair(pairing, true);
    touched_pair(pairing, false);
    for (uint32_t i = 0; i < planned->words.count; i++)
        if (!pairing->paired[i] && !planned->words.items[i].ignored)
            pointers_pair(pairing, i);
    return touched_are_paired(pairing);
}

static void pairing_free(struct buffer_pairing *pairing)
{
    free(pairing->to_seen);
    free(pairing->to_planned);
    free(pairing->paired);
}

static uint8_t word_difference(const struct buffer_pairing *pairing,
                               const struct outline_node *node, uint32_t index)
{
    if (node->padded)
        return 0;

    const struct outline_word *word = &pairing->planned->words.items[index];
    uint64_t bits = word->value ^ pairing->seen->words.items[index].value;
    uint8_t halves = ((uint32_t)bits ? IGNORE_LOW_HALF : 0) | (bits >> 32 ? IGNORE_HIGH_HALF : 0);

    if (word->buffer != NONE)
        halves = pairing->paired[index] ? 0 : IGNORE_WORD;
    return halves & ~word->ignored;
}

static uint32_t differences_count(const struct buffer_pairing *pairing, uint8_t *differing)
{
    uint32_t count = 0;

    array_each (node, &pairing->planned->nodes) {
        for (uint32_t i = node->first_word; i < node->first_word + node->word_count; i++) {
            uint8_t halves = word_difference(pairing, node, i);

            count += halves != 0;
            if (differing)
                differing[i] = halves;
        }
    }
    return count;
}

uint32_t outline_differences(const struct outline *planned, const struct outline *seen,
                             uint8_t *differing)
{
    struct buffer_pairing pairing = {.planned = planned, .seen = seen};
    uint32_t count = pairing_find(&pairing) ? differences_count(&pairing, differing) : NONE;

    pairing_free(&pairing);
    return count;
}

enum likeness {
    ALIKE,
    ALIKE_BUT_FOR_STRUCTS,
    UNLIKE,
};

static enum likeness node_likeness(const struct buffer_pairing *pairing,
                                   const struct outline_node *node)
{
    enum likeness likeness = ALIKE;

    for (uint32_t i = node->first_word; i < node->first_word + node->word_count; i++) {
        uint8_t halves = word_difference(pairing, node, i);

        if (!halves)
            continue;
        if (halves & ~pairing->seen->words.items[i].in_struct ||
            word_is_touched(&pairing->planned->words.items[i]))
            return UNLIKE;
        likeness = ALIKE_BUT_FOR_STRUCTS;
    }
    return likeness;
}

/* Returns NONE if a node differs in more than its structs. */
static uint32_t differing_nodes_count(const struct buffer_pairing *pairing)
{
    uint32_t count = 0;

    array_each (node, &pairing->planned->nodes) {
        enum likeness likeness = node_likeness(pairing, node);

        if (likeness == UNLIKE)
            return NONE;
        count += likeness != ALIKE;
    }
    return count;
}

static void plan_fields_copy(struct outline *seen, const struct buffer_pairing *pairing)
{
    const struct outline *planned = pairing->planned;

    for (uint32_t i = 0; i < seen->nodes.count; i++) {
        seen->nodes.items[i] = planned->nodes.items[i];
        seen->nodes.items[i].keeps_order |=
            node_likeness(pairing, &planned->nodes.items[i]) != ALIKE;
    }
    for (uint32_t i = 0; i < seen->words.count; i++)
        seen->words.items[i].use =
            pairing->paired[i] ? planned->words.items[i].use : POINTER_UNKNOWN;
    for (uint32_t i = 0; i < seen->buffers.count; i++)
        seen->buffers.items[i].relocatable =
            pairing->to_planned[i] != NONE &&
            planned->buffers.items[pairing->to_planned[i]].relocatable;
}

uint32_t outline_match(const struct outline *planned, struct outline *seen, uint32_t most_differing)
{
    struct buffer_pairing pairing = {.planned = planned, .seen = seen};
    uint32_t count = pairing_find(&pairing) ? differing_nodes_count(&pairing) : NONE;
    bool matches = count != NONE && count <= most_differing;

    if (matches)
        plan_fields_copy(seen, &pairing);
    pairing_free(&pairing);
    return matches ? count : NONE;
}
