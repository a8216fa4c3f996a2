/* The races in a capture, what exposes and what fixes each, and the waits that no data needs.
 *
 * Two ops race if their footprints conflict and neither happens before the other. That depends on
 * the program's synchronisation and not on its timing, so a race is found whether or not it did
 * harm in the recorded run. doc/races.md describes the results. */
#pragma once

#include "model/graph/conflict.h"
#include "model/graph/ranges.h"
#include "model/whatif/change.h"
#include "model/whatif/verification.h"

/* Why a race is only possible. */
enum uncertainty {
    UNCERTAINTY_NONE,
    /* The two may touch no byte in common. */
    UNCERTAINTY_CONSERVATIVE,
    UNCERTAINTY_OPAQUE,
    /* Something that the trace does not show may order them. */
    UNCERTAINTY_FREED,
    UNCERTAINTY_THREADS,
    UNCERTAINTY_UNMODELLED,
    UNCERTAINTY_FLAG,
    UNCERTAINTIES
};

enum race_replay {
    RACE_NOT_REPLAYED,
    RACE_SAME,
    RACE_CHANGED,
    RACE_FAULTED, /* an op failed or hung */
    RACE_REPLAYS
};

struct captured_pair {
    uint32_t first, second;
};
typedef ARRAY(struct captured_pair) captured_pair_array;

enum {
    RACE_LISTED_PAIRS = 1000
};

/* Conflicts that repeat: their ops have the same names, streams, ranges and launch sites. Where the
 * second is the host, `second` is NONE. */
struct race {
    struct conflict conflict;       /* of those in the latest step, the nearest to flipping */
    const struct host_access *host; /* of that conflict; NULL if only a changed upload showed it */
    enum uncertainty uncertainty;
    int64_t pair_count;
    captured_pair_array pairs; /* the first RACE_LISTED_PAIRS */
    captured_pair_array waits; /* the fewest pairs that, once ordered, order all */
    uint32_t fixed_with;       /* an earlier race whose waits fix this one too, or NONE */

    /* The rest is known only if it was analysed. With the host, the times are upper bounds. */
    bool analysed;
    bool flips;       /* in the simulator, with that delay; if not, no delay was found that does */
    int64_t delay_ns; /* before `first` in a typical step, so that `second` ends before it starts */
    int64_t cost_ns;  /* of its waits, or of those of `fixed_with` */

    int64_t replay_delay_ns; /* longer, to allow for the simulator's error */
    enum race_replay replay;
    struct verification verification;
};

/* Alike waits that can go, together with all the others that are listed. */
struct needless_wait {
    uint32_t call;   /* one of them */
    uint32_t source; /* the stream that it waits for; NONE for the whole device */
    uint32_t count;  /* in a step */
    int64_t gain_ns; /* if these alone go */
};

struct races {
    ARRAY(struct race) races; /* the certain ones first */
    uint32_t certain;
    ARRAY(struct needless_wait) needless; /* by falling gain */
    struct warnings unchecked;

    uint32_t steps;  /* that were captured */
    bool per_step;   /* costs and gains are of a steady step, and not of the whole span */
    int64_t pace_ns; /* that step or span, unchanged */
    struct ranges ranges;
    struct names labels;
};

/* Fills zeroed RACES, which the caller frees either way. MODEL's trace has a capture with
 * footprints. Analyses the first LIMIT races, with a few simulations each. */
int races_find(struct races *races, const struct model *model, uint32_t limit, struct error *err);
void races_free(struct races *races);

/* Whether there is a certain race, or a replay has shown that a possible one's footprints meet. */
bool races_proven(const struct races *races);

/* The first appends a setting for each race that can be replayed. The second takes what came of
 * those, when compared with a run in order of issue. */
int races_list_replays(const struct races *races, const struct capture *capture,
                       setting_array *settings, struct error *err);
void races_note_replays(struct races *races, const struct verification *verifications);

/* Whether RACE is between an op and the host. */
static inline bool race_has_host(const struct race *race)
{
    return race->conflict.second == NONE;
}
