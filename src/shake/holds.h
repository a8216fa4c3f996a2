/* The delays that shaking tries. They name launches by their stream and their turn on it, which are
 * the same in each run of a program that decides nothing by timing. */
#pragma once

#include "base/random.h"
#include "record/rules.h"
#include "trace/trace.h"

struct hold {
    int64_t duration_ns;
    int64_t stream;      /* its id, in every process that has one */
    int64_t first, last; /* the launches on it that are held, from 1 */
    bool on_host;        /* the launching thread waits, and not the stream */
};
typedef ARRAY(struct hold) hold_array;

/* The launches on the streams of one id, in the process that made the most. */
struct track {
    int64_t stream;
    index_array calls;
};

/* What a recording of the program shows of where delays can go. */
struct terrain {
    const struct trace *trace; /* borrowed */
    ARRAY(struct track) tracks;
    time_array steps_ns; /* when each step of the first worker began */
};

/* Each returns -1 when out of memory. Free TERRAIN either way. */
int terrain_survey(struct terrain *terrain, const struct trace *trace);
void terrain_free(struct terrain *terrain);

/* Whether the streams have a hardware queue each, as far as the recording shows; -1 when out of
 * memory. */
int terrain_has_own_queues(const struct terrain *terrain);

/* Replaces HOLDS with those of run NUMBER, from 0, which follow from SEED alone. */
int holds_plan(hold_array *holds, const struct terrain *terrain, uint64_t seed, uint32_t number);

/* The call that HOLD holds first. */
uint32_t hold_call(const struct hold *hold, const struct terrain *terrain);

/* Appends a rule for each. */
int holds_to_rules(const hold_array *holds, struct rules *rules, struct error *err);

/* The longest that HOLDS can add to a run. */
int64_t holds_total_ns(const hold_array *holds);

/* HOLD as the argument of --delay. */
struct hold_text {
    char text[128];
};
struct hold_text hold_show(const struct hold *hold);
