/* A plan's file is a heading, a version and a count of outlines. Each outline is then its counts
 * and its four tables, each of the five followed by its digest. */
#include "record/plan/outline.h"

#include <errno.h>
#include <string.h>

#include "base/digest.h"
#include "base/number.h"
#include "trace/capture/capture.h"

#define PLAN_HEADING "weir plan\n"

enum {
    PLAN_VERSION = 1
};

struct outline_counts {
    uint32_t nodes, words, buffers, edges, updated;
};

int outline_edge_compare(const void *left, const void *right)
{
    const struct outline_edge *a = left, *b = right;

    return a->to != b->to ? COMPARE(a->to, b->to) : COMPARE(a->from, b->from);
}

bool outline_edges_equal(const outline_edge_array *a, const outline_edge_array *b)
{
    return a->count == b->count &&
           (!a->count || !memcmp(a->items, b->items, a->count * sizeof *a->items));
}

int outline_copy(struct outline *copy, const struct outline *outline)
{
    *copy = (struct outline){.updated = outline->updated};

    bool failed = array_try_append(&copy->nodes, &outline->nodes) ||
                  array_try_append(&copy->words, &outline->words) ||
                  array_try_append(&copy->buffers, &outline->buffers) ||
                  array_try_append(&copy->edges, &outline->edges);

    return failed ? -1 : 0;
}

void outline_free(struct outline *outline)
{
    array_free(&outline->nodes);
    array_free(&outline->words);
    array_free(&outline->buffers);
    array_free(&outline->edges);
}

void outlines_free(outline_array *outlines)
{
    array_each (outline, outlines)
        outline_free(outline);
    array_free(outlines);
}

static void part_write(FILE *out, const void *bytes, size_t size)
{
    uint64_t digest = digest_of(bytes, size).low;

    if (size)
        fwrite(bytes, size, 1, out);
    fwrite(&digest, sizeof digest, 1, out);
}

#define table_write(out, table)                                                                    \
    part_write(out, (table)->items, (table)->count * sizeof *(table)->items)

void outlines_write(FILE *out, const struct outline *outlines, uint32_t count)
{
    fputs(PLAN_HEADING, out);
    part_write(out, (uint32_t[]){PLAN_VERSION, count}, 2 * sizeof(uint32_t));
    for (uint32_t i = 0; i < count; i++) {
        const struct outline *outline = &outlines[i];
        struct outline_counts counts = {outline->nodes.count, outline->words.count,
                                        outline->buffers.count, outline->edges.count,
                                        outline->updated};

        part_write(out, &counts, sizeof counts);
        table_write(out, &outline->nodes);
        table_write(out, &outline->words);
        table_write(out, &outline->buffers);
        table_write(out, &outline->edges);
    }
}

static bool part_read(FILE *in, void *bytes, size_t size)
{
    uint64_t digest;

    return (!size || fread(bytes, size, 1, in)) && fread(&digest, sizeof digest, 1, in) &&
           digest == digest_of(bytes, size).low;
}

#define table_read(in, table, rows)                                                                \
    (!array_try_reserve(table, rows) &&                                                            \
     part_read(in, (table)->items, ((table)->count = (rows)) * sizeof *(table)->items))

static bool nodes_are_sound(const struct outline *outline)
{
    uint64_t words = 0;

    array_each (node, &outline->nodes) {
        if (node->first_word != words || node->kind >= CAPTURED_OP_OPAQUE ||
            node->branch >= PLAN_BRANCH_LIMIT)
            return false;
        words += node->word_count;
    }
    return outline->nodes.count && words == outline->words.count;
}

static bool outline_is_sound(const struct outline *outline)
{
    bool sound = nodes_are_sound(outline);

    array_each (word, &outline->words)
        sound &= (word->buffer == NONE || word->buffer < outline->buffers.count) &&
                 word->use < POINTER_USES && word->ignored <= IGNORE_WORD;
    array_each (buffer, &outline->buffers)
        sound &= buffer->address < buffer->end && buffer->kind < BUFFER_KINDS &&
                 (buffer->first_node == NONE || (buffer->first_node <= buffer->last_node &&
                                                 buffer->last_node < outline->nodes.count));
    array_each (edge, &outline->edges)
        sound &= edge->from < edge->to && edge->to < outline->nodes.count &&
                 edge->kind < OUTLINE_EDGE_KINDS;
    return sound;
}

static bool outline_read(struct outline *outline, FILE *in)
{
    struct outline_counts counts;

    if (!part_read(in, &counts, sizeof counts))
        return false;
    outline->updated = counts.updated;
    return table_read(in, &outline->nodes, counts.nodes) &&
           table_read(in, &outline->words, counts.words) &&
           table_read(in, &outline->buffers, counts.buffers) &&
           table_read(in, &outline->edges, counts.edges) && outline_is_sound(outline);
}

static bool heading_read(FILE *in)
{
    char heading[sizeof PLAN_HEADING - 1];

    return fread(heading, sizeof heading, 1, in) && !memcmp(heading, PLAN_HEADING, sizeof heading);
}

static int file_read(outline_array *outlines, FILE *in, const char *path, struct error *err)
{
    struct {
        uint32_t version, count;
    } header;

    if (!heading_read(in))
        return ferror(in) ? error_system(err, errno, "cannot read %s", path)
                          : error_set(err, STATUS_INPUT,
                                      "%s is not a plan: `weir tune -o FILE` makes one", path);

    bool sound = part_read(in, &header, sizeof header);

    if (sound && header.version != PLAN_VERSION)
        return error_set(err, STATUS_INPUT,
                         "%s is a plan of another release of weir: run `weir tune` again", path);
    for (uint32_t i = 0; sound && i < header.count; i++) {
        if (array_try_push(outlines, (struct outline){0}))
            return error_memory(err);
        sound = outline_read(&outlines->items[outlines->count - 1], in);
    }
    if (sound && fgetc(in) == EOF)
        return 0;
    return error_set(err, STATUS_INPUT,
                     "the plan %s is damaged or cut short: copy it anew, or run `weir tune` again",
                     path);
}

int outlines_read(outline_array *outlines, const char *path, struct error *err)
{
    FILE *in = fopen(path, "re");

    if (!in)
        return error_system(err, errno, "cannot read %s", path);

    int rc = file_read(outlines, in, path, err);

    fclose(in);
    return rc;
}

bool plan_is_file(const char *path)
{
    FILE *in = fopen(path, "re");
    bool is = in && heading_read(in);

    if (in)
        fclose(in);
    return is;
}
