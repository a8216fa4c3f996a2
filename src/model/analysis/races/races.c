/* Runs the stages of the race check, and takes in what replays of its races have shown. */
#include "model/analysis/races/race_check.h"

static int race_analyse(const struct race_check *check, struct race *race, struct error *err)
{
    race->analysed = true;
    if (race_delay(check, race, err))
        return -1;
    if (race->fixed_with == NONE)
        return race_cost(check, race, err);
    race->cost_ns = check->races->races.items[race->fixed_with].cost_ns;
    return 0;
}

int races_find(struct races *races, const struct model *model, uint32_t limit, struct error *err)
{
    struct race_check check = {0};
    int rc = race_check_init(&check, races, model, err);

    if (!rc) {
        races_detect(&check);
        unchecked_list(&check);
    }
    for (uint32_t i = 0; !rc && i < races->races.count && i < limit; i++)
        rc = race_analyse(&check, &races->races.items[i], err);
    if (!rc && races->races.count > limit)
        warnings_add(&races->unchecked,
                     "The delay, replay and cost of all but the first %u of %u races: --limit "
                     "studies more",
                     limit, races->races.count);
    if (!rc)
        rc = needless_find(&check, err);
    race_check_free(&check);
    return rc;
}

void races_free(struct races *races)
{
    array_each (race, &races->races) {
        array_free(&race->pairs);
        array_free(&race->waits);
    }
    array_free(&races->races);
    array_free(&races->needless);
    warnings_free(&races->unchecked);
    ranges_free(&races->ranges);
    names_free(&races->labels);
}

static bool race_can_replay(const struct race *race)
{
    return race->analysed && !race_has_host(race);
}

int races_list_replays(const struct races *races, const struct capture *capture,
                       setting_array *settings, struct error *err)
{
    array_each (race, &races->races) {
        if (!race_can_replay(race))
            continue;
        array_push(settings, (struct setting){0});
        if (setting_add_delay(&settings->items[settings->count - 1],
                              capture->captured_ops.items[race->conflict.first].op,
                              race->replay_delay_ns, err))
            return -1;
    }
    return 0;
}

void races_note_replays(struct races *races, const struct verification *verifications)
{
    array_each (race, &races->races) {
        if (!race_can_replay(race))
            continue;
        race->verification = *verifications++;
        race->replay = race->verification.faulted           ? RACE_FAULTED
                       : race->verification.differing_bytes ? RACE_CHANGED
                                                            : RACE_SAME;
    }
}

/* Atomic updates may round otherwise under any other schedule. */
static bool replay_confirms(const struct race *race)
{
    return race->replay == RACE_FAULTED ||
           (race->replay == RACE_CHANGED && !race->verification.after_atomics);
}

/* A replay lacks whatever order the trace lacks, so it cannot settle the other uncertainties. */
bool races_proven(const struct races *races)
{
    array_each (race, &races->races)
        if (!race->uncertainty ||
            (race->uncertainty == UNCERTAINTY_CONSERVATIVE && replay_confirms(race)))
            return true;
    return false;
}
