#include "model/graph/ranges.h"

#include <ctype.h>
#include <string.h>

#include "base/number.h"
#include "base/text.h"

/* What is known of a name that ranges have. */
struct range_name {
    uint32_t label; /* 0 until it is made */
    uint32_t first_thread;
    bool used, has_sibling;
    bool recurs; /* on one thread */
};

size_t label_number_length(const char *text)
{
    size_t length = 0;

    while (text[length] >= '0' && text[length] <= '9')
        length++;
    return !length || isalpha((unsigned char)text[length]) ? 0 : length;
}

uint32_t label_add(struct names *labels, const char *name, bool all)
{
    char *text = text_copy(name), *to = text;

    for (const char *at = name; *at;) {
        size_t length = all || (at > name && at[-1] == '#') ? label_number_length(at) : 0;

        if (length) {
            at += length;
            *to++ = '*';
        } else {
            *to++ = *at++;
        }
    }

    uint32_t label = names_add_bytes(labels, text, (size_t)(to - text));

    free(text);
    return label;
}

/* Marks the names that differ from another only in their numbers. */
static void siblings_find(struct range_name *uses, const struct trace *trace)
{
    struct names patterns = {0};
    index_array firsts = {0}; /* the first name of each pattern */
    uint32_t count = names_count(&trace->names);

    array_push(&firsts, 0);
    for (uint32_t name = 1; name < count; name++) {
        if (!uses[name].used)
            continue;

        uint32_t pattern = label_add(&patterns, trace_name(trace, name), true);

        if (pattern == firsts.count)
            array_push(&firsts, name);
        else
            uses[name].has_sibling = uses[firsts.items[pattern]].has_sibling = true;
    }
    array_free(&firsts);
    names_free(&patterns);
}

/* In a trace of several steps, a name that has siblings and that no thread repeats carries a count,
 * as "step 12" does; while "layer 12" comes back in every step. */
static void labels_make(struct ranges *ranges, struct names *labels)
{
    const struct trace *trace = ranges->trace;
    struct range_name *uses = zeroed_new(names_count(&trace->names), sizeof *uses);
    struct map seen = {0}; /* (thread, name), for threads other than the name's first */
    bool several_steps = false;

    array_each (step, &trace->steps)
        several_steps = several_steps || step->number > 1;
    for (uint32_t i = 0; i < trace->annotations.count; i++) {
        const struct annotation *range = &trace->annotations.items[i];
        struct range_name *use = &uses[range->name];

        if (!use->used)
            *use = (struct range_name){.first_thread = range->thread, .used = true};
        else if (use->recurs || use->first_thread == range->thread ||
                 map_get(&seen, range->thread, range->name) != NONE)
            use->recurs = true;
        else
            map_put(&seen, range->thread, range->name, i);
    }
    siblings_find(uses, trace);
    for (uint32_t i = 0; i < trace->annotations.count; i++) {
        uint32_t name = trace->annotations.items[i].name;
        struct range_name *use = &uses[name];

        if (!use->label)
            use->label = label_add(labels, trace_name(trace, name),
                                   several_steps && use->has_sibling && !use->recurs);
        ranges->labels[i] = use->label;
    }
    map_free(&seen);
    free(uses);
}

static uint32_t innermost(const range_change_array *changes)
{
    return changes->count ? changes->items[changes->count - 1].range : NONE;
}

/* Ends the ranges of a thread that are over by TIME_NS. One that ends within a later one lasts as
 * long as that. */
static void ranges_close(const struct ranges *ranges, range_change_array *changes, int64_t time_ns)
{
    const struct annotation *all = ranges->trace->annotations.items;

    for (uint32_t open; (open = innermost(changes)) != NONE && all[open].end_ns <= time_ns;) {
        int64_t end_ns = MAX(all[open].end_ns, changes->items[changes->count - 1].start_ns);

        array_push(changes, (struct range_change){end_ns, ranges->parents[open]});
    }
}

static void changes_make(struct ranges *ranges)
{
    const struct trace *trace = ranges->trace;
    struct map outermost = {0}; /* (thread, label) to the latest range that is not recursive */

    for (uint32_t i = 0; i < trace->annotations.count; i++) {
        const struct annotation *range = &trace->annotations.items[i];
        range_change_array *changes = &ranges->threads[range->thread];
        uint32_t outer = map_get(&outermost, range->thread, ranges->labels[i]);

        ranges_close(ranges, changes, range->start_ns);
        ranges->parents[i] = innermost(changes);
        ranges->recursive[i] =
            outer != NONE && trace->annotations.items[outer].end_ns > range->start_ns;
        array_push(changes, (struct range_change){range->start_ns, i});
        if (!ranges->recursive[i])
            map_put(&outermost, range->thread, ranges->labels[i], i);
    }
    for (uint32_t i = 0; i < trace->threads.count; i++)
        ranges_close(ranges, &ranges->threads[i], INT64_MAX);
    map_free(&outermost);
}

void ranges_index(struct ranges *ranges, struct names *labels, const struct trace *trace)
{
    *ranges = (struct ranges){
        .trace = trace,
        .labels = indexes_new(trace->annotations.count),
        .parents = indexes_new(trace->annotations.count),
        .recursive = zeroed_new(trace->annotations.count, sizeof *ranges->recursive),
        .threads = zeroed_new(trace->threads.count, sizeof *ranges->threads),
    };
    labels_make(ranges, labels);
    changes_make(ranges);
}

void ranges_free(struct ranges *ranges)
{
    for (uint32_t i = 0; ranges->threads && i < ranges->trace->threads.count; i++)
        array_free(&ranges->threads[i]);
    free(ranges->labels);
    free(ranges->parents);
    free(ranges->recursive);
    free(ranges->threads);
}

uint32_t range_cursor_at(struct range_cursor *cursor, uint32_t thread, int64_t time_ns,
                         int64_t *until_ns)
{
    if (thread == NONE)
        return NONE;
    if (thread != cursor->thread || time_ns < cursor->from_ns || time_ns >= cursor->until_ns) {
        const range_change_array *changes = &cursor->ranges->threads[thread];
        uint32_t begun = LEADING(changes->count, changes->items[at].start_ns <= time_ns);

        cursor->thread = thread;
        cursor->range = begun ? changes->items[begun - 1].range : NONE;
        cursor->from_ns = begun ? changes->items[begun - 1].start_ns : INT64_MIN;
        cursor->until_ns = begun < changes->count ? changes->items[begun].start_ns : INT64_MAX;
    }
    if (until_ns)
        *until_ns = MIN(*until_ns, cursor->until_ns);
    return cursor->range;
}

uint32_t ranges_at(const struct ranges *ranges, uint32_t thread, int64_t time_ns, int64_t *until_ns)
{
    struct range_cursor cursor = range_cursor_new(ranges);

    return range_cursor_at(&cursor, thread, time_ns, until_ns);
}

uint32_t ranges_around(const struct ranges *ranges, uint32_t call, uint32_t enclosing[RANGE_DEPTH])
{
    const struct call *held = &ranges->trace->calls.items[call];
    const uint32_t threads[] = {held->thread, held->owner};
    uint32_t count = 0;

    for (size_t i = 0; i < LENGTH(threads); i++)
        for (uint32_t range = ranges_at(ranges, threads[i], held->start_ns, NULL);
             range != NONE && count < RANGE_DEPTH; range = ranges->parents[range])
            enclosing[count++] = range;
    return count;
}
