/* What the parts of the inference share while they go through one process's actions. */
#pragma once

#include "trace/import/infer/actions.h"
#include "trace/import/infer/shortlist.h"

enum {
    /* An op that starts this soon after another's end was probably released by it. */
    HOP_NS = 20000,
    /* The same for a host thread that wakes. */
    WAKE_NS = 50000,
    /* Only so many of a process's streams are tried for a call whose own stream is not stated. */
    STREAM_LIMIT = 256,
};

/* What an event would stand for, were it recorded on a stream from `call` on. */
struct stream_point {
    int64_t ready_ns;
    uint32_t call;     /* a launch, or a wait that was bound */
    uint32_t launches; /* on the stream so far */
    uint32_t joiner;   /* as in its action */
    bool is_launch, awaited;
};

/* One stream. */
struct stream_history {
    ARRAY(struct stream_point) states;
    index_array records;  /* the actions that were, or probably were, recorded on it */
    uint32_t last_record; /* the latest that was claimed as one of this stream */
    uint32_t upcoming;    /* its next launch */
};

/* One thread. */
struct thread_history {
    uint32_t last_launch;
    uint32_t last_wait;  /* the latest stream wait that was bound */
    uint32_t run_stream; /* that the waits since `last_launch` were last bound to */
    uint32_t run_length; /* how many in a row were bound to that */
};

/* An event that seems to have been recorded just once. */
struct single_use_event {
    int64_t event;
    uint32_t wait;  /* the first for it */
    int64_t latest; /* the last place that its record can have; below 0 if the ids make no sense */
    bool reused;    /* after all */
};

struct record_range {
    uint32_t earliest, latest;
};

struct wait_binder {
    const struct trace *trace;
    struct sync_action *actions;
    uint32_t first, end;
    struct stream_history *streams; /* by stream */
    struct thread_history *threads; /* by thread */
    index_array active_streams, all_records;
    ARRAY(struct single_use_event) single_use; /* by id */
    struct map known;    /* (waiting stream, awaited stream) to the last state that was awaited */
    struct map by_event; /* to its latest wait */
    uint32_t last_launch, last_wait;
    struct shortlist shortlist;
    bool shortlists; /* the streams are so many that it is in use */

    /* A program repeats itself, so what the times show at one site holds at its repetitions. The
     * first round counts the evidence for and against each candidate, and the second uses it. */
    struct map confirmed, refuted;
    bool learning;

    bool has_records, has_links, count_records;
};

/* The side of a wait that waits. */
struct waiter {
    int64_t free_ns;     /* when it could have gone on without the wait */
    int64_t deadline_ns; /* when it did go on */
    uint64_t site;       /* equal at like places in the program */
    struct record_range range;
    uint32_t wait;   /* the action */
    uint32_t stream; /* NONE for the host */
};

/* One possible answer to what a wait waited for. */
struct wait_candidate {
    struct wait_link link;
    int64_t ready_ns;
    uint32_t state; /* of its history; NONE if the stream had no work yet */
    int score;
    bool found;
    bool adds_order; /* the target has not waited for as much before */
    bool tight;      /* its end explains when the target went on */
    bool adjacent;   /* the record is the thread's action before the wait */
    bool joins;      /* it ends a branch that the target is taken to join */
    bool awaited;    /* by any stream */
};

/* Which records a search may take. */
struct candidate_filter {
    uint32_t after; /* only those after this action, unless NONE */
    bool only_spare, only_tight;
};

static inline int64_t history_ready_ns(const struct stream_history *history)
{
    return history->states.count ? history->states.items[history->states.count - 1].ready_ns
                                 : INT64_MIN;
}

/* Scores one candidate. It is not found if it contradicts the times. */
struct wait_candidate candidate_score(const struct wait_binder *binder, const struct waiter *target,
                                      struct wait_link link);

/* The likeliest candidate among those of the shortlist. */
struct wait_candidate candidate_find(struct wait_binder *binder, const struct waiter *target,
                                     struct candidate_filter search);

/* Counts SOURCE as evidence for the repetitions of TARGET's site. */
void candidate_confirm(struct wait_binder *binder, const struct waiter *target,
                       const struct wait_candidate *source);
