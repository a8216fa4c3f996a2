/* The streams that a wait may have been for. With few streams, those are all. With many, to weigh
 * each for every wait would take their product, so this keeps the few that some evidence speaks
 * for: the times, the records near the wait, and the places that the program last worked in. */
#pragma once

#include "trace/import/infer/actions.h"
#include "trace/launch_log.h"

struct launch_end {
    int64_t end_ns;
    uint32_t stream;
};

/* A zeroed one is empty. Each log has the latest action of its kind for each stream. */
struct shortlist {
    ARRAY(struct launch_end) ends; /* of the process's launches, by time */
    struct launch_log worked;      /* launches, and waits that gave a stream more to wait for */
    struct launch_log unawaited;   /* launches that no stream has waited for yet */
    struct launch_log awaited;     /* waits, by their source */
    struct map confirmed; /* (site, 0 or 1) to the last two sources that the times showed */
    index_array streams;  /* the latest result */
};

struct wait_binder;
struct waiter;

/* Prepares BINDER's shortlist for a round through its actions. */
void shortlist_restart(struct wait_binder *binder);
void shortlist_free(struct shortlist *shortlist);

/* Notes that the times showed a wait at SITE to be for STREAM. */
void shortlist_confirm(struct shortlist *shortlist, uint64_t site, uint32_t stream);

/* The streams for TARGET, valid until the next call. ONLY_TIGHT asks just for those whose work
 * ended right before TARGET went on. LOOSE_RECORD is an action, or NONE. O(log n). */
const index_array *shortlist_make(struct wait_binder *binder, const struct waiter *target,
                                  uint32_t loose_record, bool only_tight);
