/* Which of the launcher's rules hold for a call. */
#pragma once

#include "record/inject/local.h"
#include "record/protocol/rules.h"

/* The rules of this run, or NULL if it has none. */
struct rules *rules_get(void);

/* A call that is about to be made. */
struct pending_call {
    const char *call;
    const char *op;         /* what it launches, maybe as a mangled name; NULL for nothing */
    uint64_t function;      /* the same for equal `op`s */
    int64_t stream, device; /* -1 for none */
};

struct holdup {
    int64_t host_ns, gpu_ns;
    const struct rule *priority; /* the last one that sets any, or NULL */
};

/* Counts PENDING as a match of each rule that it meets, and returns their delays. */
struct holdup rules_apply(struct local *local, const struct pending_call *pending);

/* Follows the ranges that rules name. ID is unique in the process. */
void matcher_range_begin(struct local *local, uint64_t id, const char *text);
void matcher_range_end(uint64_t id);
