/* Delays and other changes for a running program. The launcher writes them to a file in the spool
 * folder, and every process maps that. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "record/protocol/merges.h"

#define RULES_FILE "rules"

enum {
    RULE_LIMIT = 1024,
    RULE_CONDITION_LIMIT = 8,
    RULE_TEXT_BYTES = 64 << 10,
    GRAPH_BRANCH_LIMIT = 32
};

enum condition_kind {
    /* These compare `number`. */
    CONDITION_STREAM,
    CONDITION_DEVICE,
    CONDITION_RANK,
    CONDITION_PID,
    CONDITION_BRANCH, /* from 1. It stands alone, and matches nodes of CUDA graphs and no call. */
    /* These match `pattern`. */
    CONDITION_KERNEL,
    CONDITION_CALL,
    CONDITION_RANGE,
};

struct condition {
    int64_t number;
    uint32_t pattern; /* its place in `text` */
    uint32_t kind;    /* enum condition_kind */
};

/* Holds up each call that meets all conditions: on the host, or by a kernel before its op. With a
 * range among the conditions, a kernel goes only before the first op of each such range. */
struct rule {
    int64_t duration_ns;
    int64_t first, last; /* the matches that are delayed; each process, or graph, counts from 1 */
    bool on_host;
    bool sets_priority; /* of the stream of each op that it matches, in place of a delay */
    int32_t priority;
    uint32_t condition_count;
    struct condition conditions[RULE_CONDITION_LIMIT];
    _Atomic uint64_t applied; /* how often, over all processes */
};

/* What the recorder tells of one branch, over all CUDA graphs that have several. */
struct graph_branch {
    _Atomic uint32_t nodes;     /* the most that a graph has on it */
    _Atomic uint32_t held_node; /* the first to get a delay, from 1; or 0 */
    char held_name[512];
};

/* Zeroed rules change nothing. */
struct rules {
    bool serial; /* the host waits after each launch, and graphs run one node at a time */
    bool no_pdl; /* no kernel overlaps the previous one on its stream */
    uint32_t count, text_used;
    struct rule rules[RULE_LIMIT];
    char text[RULE_TEXT_BYTES];
    struct merges merges;

    /* Set by the recorder. */
    struct graph_branch branches[GRAPH_BRANCH_LIMIT];
    _Atomic uint32_t unread_graphs;
    _Atomic uint64_t programmatic_launches; /* that `no_pdl` has changed */
};

/* Appends a rule with no conditions, for all its matches. */
struct rule *rules_add(struct rules *rules, int64_t duration_ns, struct error *err);

/* Adds a condition to the last rule. PATTERN is NULL for the kinds that take a NUMBER. */
int rules_require(struct rules *rules, enum condition_kind kind, int64_t number,
                  const char *pattern, struct error *err);
