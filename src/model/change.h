/* Changes: the "what if", as rewrites of a graph. None loses a dependency, but for --drop-sync and
 * --independent, which are asked to, --pin, which ends the chance blocking of pageable copies, and
 * more --streams, where footprints show that no data needs it. doc/changes.md says what each does.
 */
#pragma once

#include "model/model.h"

enum change_kind {
    CHANGE_STREAMS,
    CHANGE_MERGE,
    CHANGE_INDEPENDENT,
    CHANGE_DELAY,
    CHANGE_SCALE,
    CHANGE_GRAPH,
    CHANGE_WORKERS,
    CHANGE_AS,
    CHANGE_DEVICES,
    CHANGE_QUEUES,
    CHANGE_PRIORITY,
    CHANGE_DROP_SYNC,
    CHANGE_PIN,
    CHANGE_NO_PDL,
    CHANGE_KINDS
};

/* One option, as written: `--delay range:backward=1ms` has the selector "range:backward" and the
 * value "1ms". Either is NULL if the kind takes none. */
struct change {
    enum change_kind kind;
    char *selector, *value;
};

/* Changes that apply together. A zeroed setting changes nothing. It owns its strings. */
struct setting {
    ARRAY(struct change) changes;
    /* Once a replay has tried the setting's relocations, only these kinds of temporaries move. */
    bool vetted;
    ARRAY(uint64_t) relocatable;
};
typedef ARRAY(struct setting) setting_array;

/* Adds a change from its option's ARGUMENT, which is NULL if it takes none. Checks all that needs
 * no trace. The value may be a list, such as 1,2,4, for setting_expand(). */
int setting_add(struct setting *setting, enum change_kind kind, const char *argument,
                struct error *err);

/* Appends one setting for each combination of the lists in SETTING; the last varies fastest. */
int setting_expand(const struct setting *setting, setting_array *settings, struct error *err);

/* The first change of KIND, or NULL. */
const struct change *setting_find(const struct setting *setting, enum change_kind kind);

/* Whether the COUNT SETTINGS ask only for the baseline. */
static inline bool settings_change_nothing(const struct setting *settings, size_t count)
{
    return count == 1 && !settings->changes.count;
}

/* SETTING as options for a shell, "" for none, for the caller to free. NULL when out of memory. */
char *setting_text(const struct setting *setting);

/* Whether SETTING asks for more streams than MODEL has, and leaves it to footprints to fill them.
 */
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
