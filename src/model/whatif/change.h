/* What-ifs as users ask for them, and their application to a graph.
 *
 * A what-if is a rewrite of the graph, so that both engines run the same changed program. Each is
 * one file in whatif/ and one row in whatif/whatif.def; doc/changes.md says what each does.
 *
 * No what-if loses a dependency, except --drop-sync and --independent, which are asked to, --pin,
 * which ends the incidental blocking of pageable copies, and more --streams and --own-stream, where
 * footprints show that no data needs the order. */
#pragma once

#include "model/sim/model.h"

enum change_kind {
#define WHATIF(kind, ...) CHANGE_##kind,
#include "model/whatif/whatif.def"
#undef WHATIF
    CHANGE_KINDS
};

/* One option, as written: `--delay range:backward=1ms` has the selector "range:backward" and the
 * value "1ms". Either is NULL if the kind takes none. */
struct change {
    enum change_kind kind;
    char *selector, *value;
    uint32_t list_length; /* how many values `value` lists for a sweep; 1 without a list */
    int64_t number;       /* a single value: an integer, nanoseconds, or the index of a word */
    double factor;        /* a single VALUE_FACTOR */
    /* For a --scale of the host's time that stands for moving work elsewhere: what the slowest
     * estimate leaves of it in each gap, as its result must be fetched. No option sets this. */
    int64_t leftover_ns;
};

enum change_selects {
    SELECTS_NOTHING,
    SELECTS_OPS,
    SELECTS_CALLS, /* a selector of ops stands for the calls that launched them */
    SELECTS_ANYTHING,
};

enum change_value {
    VALUE_NONE,
    VALUE_INTEGER, /* from `low` to `high` */
    VALUE_DURATION,
    VALUE_FACTOR,
    VALUE_WORD,    /* one of `words` */
    VALUE_STREAMS, /* two or more, so its commas make no list */
};

struct rewrite;

/* A row of whatif.def. */
struct change_type {
    /* Rewrites the graph in place, or fills the rewrite's error and returns -1. */
    int (*apply)(struct rewrite *rewrite, const struct change *change);
    const char *option;   /* with its dashes */
    const char *argument; /* as the help shows it; NULL if it takes none */
    const char *example;
    const char *axis; /* what a plot calls its value; NULL if that is not worth a chart */
    enum change_selects selects;
    enum change_value value;
    int64_t low, high;
    const char *words[4];
    bool
        applies_once; /* for all changes of its kind together, whose selectors it resolves itself */
    bool may_deadlock; /* it adds order between streams, so the ranks' collectives are checked */
    bool joins_ops; /* it waits until --streams has spread the ops, which needs them one by one */
    bool live; /* `weir run` can apply it to a running program, as far as whatif/live.h allows */
    bool has_extremes; /* its result depends on the setting's `estimate` */
};

extern const struct change_type change_types[CHANGE_KINDS];

/* What to assume where a trace cannot tell how much a change would gain. */
enum estimate_kind {
    ESTIMATE_BEST,
    ESTIMATE_FASTEST,
    ESTIMATE_SLOWEST,
};

/* Changes that apply together. A zeroed setting changes nothing. It owns its strings. */
struct setting {
    ARRAY(struct change) changes;
    enum estimate_kind estimate; /* see settings_with_extremes() */
    /* Skips the changes that join ops. Those run as stand-ins, and verifying a relocation needs the
     * real ops; the streams and the relocations come out the same. */
    bool keeps_ops_apart;
    /* Once a replay has tried the setting's relocations, only these kinds of temporaries move. */
    bool vetted;
    ARRAY(uint64_t) relocatable;
    const struct rewiring *rewiring; /* applied before the changes; borrowed, and may be NULL */
};
typedef ARRAY(struct setting) setting_array;

/* Adds a change from its option's ARGUMENT, which is NULL if it takes none. Checks all that needs
 * no trace. The value may be a list, such as 1,2,4, for setting_expand(). */
int setting_add(struct setting *setting, enum change_kind kind, const char *argument,
                struct error *err);

/* Appends one setting for each combination of the lists in SETTING; the last varies fastest. Fails
 * if there are too many. */
int setting_expand(const struct setting *setting, setting_array *settings, struct error *err);

/* The first change of KIND, or NULL. */
static inline const struct change *setting_find(const struct setting *setting,
                                                enum change_kind kind)
{
    array_each (change, &setting->changes)
        if (change->kind == kind)
            return change;
    return NULL;
}

/* Whether the COUNT SETTINGS ask only for the baseline. */
static inline bool settings_change_nothing(const struct setting *settings, size_t count)
{
    return count == 1 && !settings->changes.count && !settings->rewiring;
}

/* SETTING as options for a shell, "" for none, for the caller to free. */
char *setting_text(const struct setting *setting);

/* Whether SETTING asks for more streams than MODEL has, and leaves it to footprints to fill them.
 * O(n) if it has --streams. */
bool setting_spreads(const struct setting *setting, const struct model *model);

void setting_free(struct setting *setting);
void settings_free(setting_array *settings);

/* MODEL's graph with SETTING applied, for the caller to free. Selectors name what was recorded,
 * whatever the order of the changes. Fails on a list. Safe to call from several threads. */
struct graph *setting_apply(const struct setting *setting, const struct model *model,
                            struct warnings *warnings, struct error *err);

/* The graph that the engines run when nothing is changed, for the caller to free. */
static inline struct graph *baseline_new(const struct model *model, struct error *err)
{
    return setting_apply(&(struct setting){0}, model, NULL, err);
}
