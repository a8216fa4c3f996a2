#include "replay/real_kernels.h"

#include "replay/plan/rank.h"
#include "replay/verify/relocations.h"

static bool any_setting_has(const setting_array *settings, enum change_kind kind)
{
    array_each (setting, settings)
        if (setting_find(setting, kind))
            return true;
    return false;
}

int real_kernels_choose(struct replay_options *options, const struct trace *trace,
                        const setting_array *settings, struct warnings *warnings, struct error *err)
{
    bool copied = any_setting_has(settings, CHANGE_WORKERS);

    if (options->verify && (options->stand_in || copied))
        return error_set(err, STATUS_INPUT, "--verify needs the real kernels, and %s has stand-ins",
                         copied ? "--workers" : "--stand-in");
    if (options->stand_in || !(options->verify || trace->capture || trace->capture_damage))
        return 0;
    if (copied) {
        warnings_add(warnings,
                     "copies of a worker would share its memory, so --workers replays stand-ins");
        return 0;
    }

    int32_t rank = options->rank;
    int captured = trace->capture && rank >= 0 ? rank_is_captured(trace, rank, err) : 1;

    if (captured < 0)
        return -1;
    if (!captured && options->verify)
        return error_set(
            err, STATUS_INPUT,
            "--verify needs the real kernels, and the capture is of another rank than %d", rank);
    if (!captured) {
        warnings_add(warnings, "the capture is of another rank, so --rank %d replays stand-ins",
                     rank);
        return 0;
    }
    options->real = trace->capture || trace->capture_damage;
    return capture_need(trace, err);
}

/* A schedule under which an op fails cannot be timed. */
static int settings_verify(struct answer *answer, const struct model *model,
                           const setting_array *settings, const struct replay_options *options,
                           struct warnings *warnings, struct error *err)
{
    __auto_type verifications = &answer->verifications;
    const struct verifier verifier = {
        .model = model, .reference = VERIFY_PROGRAM, .rank = options->rank};
    setting_array schedules = {0};
    bool unchanged = settings_change_nothing(settings->items, settings->count);

    array_push(&schedules, (struct setting){0});
    array_append(&schedules, settings);
    array_reserve(verifications, schedules.count);

    int rc = verify_settings(verifications->items, verifier, schedules.items,
                             unchanged ? 1 : schedules.count, warnings, err);

    if (!rc && unchanged)
        verifications->items[1] = verifications->items[0];
    for (uint32_t i = 0; !rc && i < schedules.count; i++) {
        char *changes = verifications->items[i].faulted ? setting_text(&schedules.items[i]) : NULL;

        if (verifications->items[i].faulted)
            rc = error_set(
                err, STATUS_FINDING,
                "%s FAILED verification: an op fails or hangs that does not on one stream, "
                "so the schedule lacks a wait",
                changes && *changes ? changes : "the recorded schedule");
        free(changes);
    }
    verifications->count = rc ? 0 : schedules.count;
    array_free(&schedules);
    return rc;
}

bool real_kernels_need_footprints(const struct replay_options *options,
                                  const setting_array *settings)
{
    return options->verify || any_setting_has(settings, CHANGE_INDEPENDENT);
}

int real_kernels_prepare(struct answer *answer, const struct model *model, setting_array *settings,
                         const struct replay_options *options, struct warnings *warnings,
                         struct error *err)
{
    if (settings_vet(settings->items, settings->count, model, options->rank, warnings, err))
        return -1;
    return options->verify ? settings_verify(answer, model, settings, options, warnings, err) : 0;
}
