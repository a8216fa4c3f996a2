#include "live/run/changes.h"

#include <inttypes.h>

#include "live/selection.h"
#include "model/whatif/live.h"

static int rule_add(struct rules *rules, const struct change *change, struct error *err)
{
    bool delays = change->kind == CHANGE_DELAY;
    struct rule *rule = rules_add(rules, delays ? change->number : 0, err);

    if (!rule)
        return -1;
    rule->sets_priority = !delays;
    rule->priority = delays ? 0 : (int32_t)change->number;
    return rules_select(rules, change->selector, err);
}

/* A stream that an earlier --merge has named brings its whole group along. */
static void member_add(struct merges *merges, const struct stream_name *name, uint32_t group)
{
    struct merge_member added = {name->id, name->any_ordinal ? -1 : name->ordinal, group, false};
    struct merge_member *end = merges->members + merges->count++;

    for (const struct merge_member *same = merges->members; same < end; same++) {
        uint32_t joined = same->group;

        if (same->stream != added.stream ||
            (same->device != added.device && same->device >= 0 && added.device >= 0))
            continue;
        for (struct merge_member *member = merges->members; member < end; member++)
            member->group = member->group == joined ? group : member->group;
    }
    *end = added;
}

static int merge_add(struct merges *merges, const struct change *change, struct error *err)
{
    stream_name_array names = change_streams(change);
    uint32_t group = merges->count;

    if (names.count > MERGE_LIMIT - merges->count)
        error_set(err, STATUS_INPUT, "a run merges at most %d streams", MERGE_LIMIT);
    for (uint32_t i = 0; !err->status && i < names.count; i++)
        member_add(merges, &names.items[i], group);
    array_free(&names);
    return err->status ? -1 : 0;
}

static int fold_add(struct live_changes *changes, const struct change *change, struct error *err)
{
    if (setting_find(changes->setting, CHANGE_MERGE))
        return error_set(err, STATUS_INPUT,
                         "it does not combine with --merge in a running program");
    if (change->number > MERGE_LIMIT)
        return error_set(err, STATUS_INPUT, "a run folds onto at most %d streams", MERGE_LIMIT);
    changes->rules.merges.folded = (uint32_t)change->number;
    return 0;
}

static int change_add(struct live_changes *changes, const struct change *change, struct error *err)
{
    switch (change->kind) {
    case CHANGE_QUEUES:
        changes->queues = (uint32_t)change->number;
        return 0;
    case CHANGE_WORKERS:
        changes->copies = (uint32_t)change->number;
        return 0;
    case CHANGE_AS:
        return 0;
    case CHANGE_NO_PDL:
        changes->rules.no_pdl = true;
        return 0;
    case CHANGE_MERGE:
        return merge_add(&changes->rules.merges, change, err);
    case CHANGE_STREAMS:
        return fold_add(changes, change, err);
    default:
        assert(change->kind == CHANGE_DELAY || change->kind == CHANGE_PRIORITY);
        return rule_add(&changes->rules, change, err);
    }
}

int live_changes_make(struct live_changes *changes, const struct setting *setting,
                      struct error *err)
{
    const struct rules *rules = &changes->rules;

    changes->setting = setting;
    changes->copies = 1;
    if (setting_check_live(setting, err))
        return -1;
    array_each (change, &setting->changes) {
        if (change_add(changes, change, err)) {
            error_prefix(err, "%s cannot be made live", change_types[change->kind].option);
            return -1;
        }
    }
    changes->has_rules = rules->count || rules->no_pdl || merges_any(&rules->merges);
    return 0;
}

int live_changes_check(const struct live_changes *changes, const spool_array *spools,
                       struct error *err)
{
    array_each (spool, spools) {
        if (spool->header.problem_claimed && *spool->header.problem)
            return error_set(err, STATUS_INPUT, "%s", spool->header.problem);
        if (changes->queues && spool->header.queues != changes->queues)
            return error_set(err, STATUS_INPUT,
                             "--queues cannot be made live: the program sets " ENV_QUEUES
                             " itself");
    }
    return 0;
}

static void merges_find_unused(const struct merges *merges, struct warnings *unused)
{
    bool all_used = true;

    for (uint32_t i = 0; i < merges->count; i++) {
        all_used &= merges->members[i].used;
        if (!merges->members[i].used)
            warnings_add(unused,
                         "--merge: the program ran nothing on stream %" PRId64
                         " outside CUDA graphs",
                         merges->members[i].stream);
    }
    if (merges->count && all_used && !merges->switches)
        warnings_add(unused, "--merge changed nothing: it names no two streams of one device");
    if (merges->folded && !merges->switches)
        warnings_add(unused,
                     "--streams %u changed nothing: no device has more streams than that, and "
                     "more streams cannot be made live",
                     merges->folded);
}

void live_changes_find_unused(const struct live_changes *changes, const struct rules *ran,
                              struct warnings *unused)
{
    const struct rule *rule = ran->rules;

    array_each (change, &changes->setting->changes)
        if (change->selector && !rule++->applied)
            warnings_add(unused, "%s: '%s' matched nothing", change_types[change->kind].option,
                         change->selector);
    if (ran->no_pdl && !ran->programmatic_launches)
        warnings_add(unused,
                     "--no-pdl changed nothing: the program made no programmatic dependent launch");
    merges_find_unused(&ran->merges, unused);
}
