/* An outline of a CUDA graph: its nodes, its edges, and the buffers that its arguments point into.
 *
 * The injected library makes one as a graph is instantiated. `weir tune` adds what it learns from a
 * capture, in the fields that are marked "plan". A plan is a list of such outlines.
 *
 * All of record/plan/ is linked into the injected library too, so its functions return -1 when out
 * of memory. Files hold the rows as they are here: change PLAN_VERSION in outline.c with them. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "base/array.h"
#include "base/error.h"

enum {
    PLAN_BRANCH_LIMIT = 8
};

enum buffer_kind {
    BUFFER_ALLOCATION, /* one of CUDA's, or the part of it between two of the framework's blocks */
    BUFFER_BLOCK,      /* of the framework's allocator, for as long as it is one value's */
    BUFFER_SHARED,     /* the host or another GPU may watch it while the graph runs */
    BUFFER_KINDS
};

struct outline_buffer {
    uint64_t address, end;
    /* A block that was both allocated and freed while the graph was captured lived while these
     * nodes were made. Any other buffer has NONE in both. */
    uint32_t first_node, last_node;
    uint32_t kind;        /* enum buffer_kind */
    uint32_t relocatable; /* plan: it may get memory of its own */
};

/* What a node does through a pointer. Only reads may run side by side on one buffer. */
enum pointer_use {
    POINTER_UNKNOWN, /* the plan has none there, so it may not even be a pointer */
    POINTER_UNTOUCHED,
    POINTER_READ,
    POINTER_WRITTEN,
    POINTER_USES
};

enum {
    IGNORE_LOW_HALF = 1 << 0,
    IGNORE_HIGH_HALF = 1 << 1,
    IGNORE_WORD = IGNORE_LOW_HALF | IGNORE_HIGH_HALF,
};

/* Eight bytes of a kernel's arguments; or the destination, and then the source, of a transfer. */
struct outline_word {
    uint64_t value;
    uint32_t buffer;   /* that it points into, or NONE */
    uint16_t use;      /* plan: enum pointer_use */
    uint8_t ignored;   /* plan: the halves that differ from run to run */
    uint8_t in_struct; /* the halves that are part of a struct, and so may be its padding */
};

struct outline_node {
    uint64_t name;  /* a digest of a kernel's name; 0 for a copy or memset */
    uint64_t shape; /* a digest of all else but its words: sizes, strides and attributes */
    uint64_t code;  /* plan: a digest of a kernel's machine code */
    uint32_t first_word, word_count;
    uint16_t kind;        /* enum captured_op_kind, but not opaque */
    uint16_t branch;      /* plan */
    uint16_t keeps_order; /* plan: with every other node */
    uint16_t padded;      /* plan: its arguments are largely uninitialised bytes */
};

enum outline_edge_kind {
    OUTLINE_EDGE_FULL,
    OUTLINE_EDGE_PROGRAMMATIC,
    OUTLINE_EDGE_OTHER, /* such as one that only awaits a launch */
    OUTLINE_EDGE_KINDS
};

struct outline_edge {
    uint32_t from, to; /* `from` is the lower */
    uint32_t kind;     /* enum outline_edge_kind */
};
typedef ARRAY(struct outline_edge) outline_edge_array;

/* A zeroed one is empty. */
struct outline {
    ARRAY(struct outline_node) nodes;
    ARRAY(struct outline_word) words;
    ARRAY(struct outline_buffer) buffers; /* in order of their first word */
    outline_edge_array edges;             /* in the order of outline_edge_compare() */
    bool updated;                         /* the program changed it after its instantiation */
};
typedef ARRAY(struct outline) outline_array;

/* NOLINTBEGIN(bugprone-macro-parentheses): a declared name takes none */
#define outline_each_word(word, outline, node)                                                     \
    for (struct outline_word *word = (outline)->words.items + (node)->first_word;                  \
         word < (outline)->words.items + (node)->first_word + (node)->word_count; word++)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline bool word_is_touched(const struct outline_word *word)
{
    return word->buffer != NONE && (word->use == POINTER_READ || word->use == POINTER_WRITTEN);
}

/* For qsort(): by `to`, and then by `from`. */
int outline_edge_compare(const void *left, const void *right);

bool outline_edges_equal(const outline_edge_array *a, const outline_edge_array *b);

/* Overwrites COPY, which the caller frees either way. */
int outline_copy(struct outline *copy, const struct outline *outline);

void outline_free(struct outline *outline);
void outlines_free(outline_array *outlines);

/* Writes COUNT outlines as a plan. Write errors stay on OUT. */
void outlines_write(FILE *out, const struct outline *outlines, uint32_t count);

/* Appends those of the file at PATH, whose every index it checks. The caller frees them either way.
 */
int outlines_read(outline_array *outlines, const char *path, struct error *err);

/* Whether the file at PATH begins as a plan of any version does. */
bool plan_is_file(const char *path);
