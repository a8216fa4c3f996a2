/* The delays that shaking tries. A delay names launches by their stream and their index on it,
 * because both are the same in every run of a program that decides nothing by timing. Nodes of CUDA
 * graphs are named by their branch and their index on it. */
#pragma once

#include "base/random.h"
#include "record/protocol/rules.h"
#include "trace/trace.h"

struct shake_delay {
    int64_t duration_ns;
    int64_t stream;      /* its id, in every process that has one */
    int64_t first, last; /* the launches on it that are held, from 1 */
    bool on_host;        /* the launching thread waits, and not the stream */
    /* If not 0, it holds nodes on this branch, and not launches on a stream. */
    uint32_t branch;
    uint32_t graph_launches; /* each of which pays for that */
};
typedef ARRAY(struct shake_delay) shake_delay_array;

/* The launches on the streams of one id, in the process that made the most. */
struct stream_launches {
    int64_t id;
    index_array calls;
};

/* What a recording of the program shows of where delays can go. */
struct delay_sites {
    const struct trace *trace; /* borrowed */
    ARRAY(struct stream_launches) streams;
    index_array branches; /* the most nodes that a graph has on each */
    uint32_t graph_launches;
    time_array steps_ns; /* when each step of the first worker began */
};

/* Fills the zeroed SITES, for the caller to free. O(n). */
void delay_sites_find(struct delay_sites *sites, const struct trace *trace);
void delay_sites_free(struct delay_sites *sites);

/* Adds the BRANCHES that the recorder found in the same run, if it launched a graph. */
void delay_sites_add_branches(struct delay_sites *sites,
                              const struct graph_branch branches[GRAPH_BRANCH_LIMIT]);

/* Whether the streams have a hardware queue each, as far as the recording shows. */
bool delay_sites_have_own_queues(const struct delay_sites *sites);

/* Replaces DELAYS with those of run NUMBER, from 0, which follow from SEED alone. */
void shake_delays_plan(shake_delay_array *delays, const struct delay_sites *sites, uint64_t seed,
                       uint32_t number);

/* Replaces DELAYS with ones that hold every launch equally, and for about TOTAL_NS in all. */
void shake_delays_plan_even(shake_delay_array *delays, const struct delay_sites *sites,
                            int64_t total_ns);

/* The call that DELAY holds first; NONE for a branch. */
uint32_t shake_delay_call(const struct shake_delay *delay, const struct delay_sites *sites);

/* Appends a rule for each. */
int shake_delays_to_rules(const shake_delay_array *delays, struct rules *rules, struct error *err);

/* The longest that DELAYS can add to a run. */
int64_t shake_delays_total_ns(const shake_delay_array *delays);

/* DELAY as the argument of --delay. */
struct delay_text {
    char text[128];
};
struct delay_text shake_delay_show(const struct shake_delay *delay);
