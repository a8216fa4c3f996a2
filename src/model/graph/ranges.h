/* How a trace's ranges nest, and which is the innermost at any time. */
#pragma once

#include "trace/trace.h"

/* From its start until the next change, a thread's innermost range is `range`, or NONE. */
struct range_change {
    int64_t start_ns;
    uint32_t range;
};
typedef ARRAY(struct range_change) range_change_array;

struct ranges {
    const struct trace *trace;
    uint32_t *labels;            /* for each annotation, in the pool given to ranges_index() */
    uint32_t *parents;           /* for each annotation, an earlier one or NONE */
    bool *recursive;             /* for each annotation: one around it has its label */
    range_change_array *threads; /* for each thread */
};

/* Adds the labels to LABELS. The caller frees RANGES. */
void ranges_index(struct ranges *ranges, struct names *labels, const struct trace *trace);
void ranges_free(struct ranges *ranges);

/* The innermost range of THREAD at TIME_NS, or NONE; also for a THREAD of NONE. Lowers *UNTIL_NS,
 * unless that is NULL, to the time at which this changes. O(log n). */
uint32_t ranges_at(const struct ranges *ranges, uint32_t thread, int64_t time_ns,
                   int64_t *until_ns);

/* For many lookups at nearby times. It remembers the last answer, and for how long that holds. */
struct range_cursor {
    const struct ranges *ranges;
    uint32_t thread, range;
    int64_t from_ns, until_ns;
};

static inline struct range_cursor range_cursor_new(const struct ranges *ranges)
{
    return (struct range_cursor){.ranges = ranges, .thread = NONE};
}

/* The same as ranges_at(). */
uint32_t range_cursor_at(struct range_cursor *cursor, uint32_t thread, int64_t time_ns,
                         int64_t *until_ns);

enum {
    RANGE_DEPTH = 8
};

/* Fills ENCLOSING with the innermost ranges around CALL, from the inside out. Returns their count.
 */
uint32_t ranges_around(const struct ranges *ranges, uint32_t call, uint32_t enclosing[RANGE_DEPTH]);

/* The length of the number that TEXT starts with; 0 if there is none, or if it is only a part of a
 * word, as in "c10d" and "conv2d". */
size_t label_number_length(const char *text);

/* Adds NAME to LABELS with `*` for its numbers: ALL of them, or only those after a `#`. Returns its
 * index. */
uint32_t label_add(struct names *labels, const char *name, bool all);
