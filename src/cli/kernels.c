#include "cli/kernels.h"

#include <string.h>

#include "cli/restart.h"
#include "replay/rank.h"
#include "replay/vet.h"

static bool any_setting_has(const struct question *question, enum change_kind kind)
{
    array_each (setting, &question->settings)
        if (setting_find(setting, kind))
            return true;
    return false;
}

int kernels_fail(const struct question *question, struct error *err)
{
    size_t length = strlen(err->text);

    if (question->replay.real && strstr(err->text, "the capture") &&
        !strstr(err->text, "--stand-in"))
        snprintf(err->text + length, sizeof err->text - length,
                 "; --stand-in replays without the capture");
    return -1;
}

int kernels_choose(struct question *question, struct error *err)
{
    struct subject *subject = &question->subject;
    const struct trace *trace = subject->trace;
    bool copied = any_setting_has(question, CHANGE_WORKERS);

    if (question->verify && (question->stand_in || copied))
        return error_set(err, STATUS_INPUT, "--verify needs the real kernels, and %s has stand-ins",
                         copied ? "--workers" : "--stand-in");
    if (question->stand_in || !(question->verify || trace->capture || trace->capture_damage))
        return 0;
    if (copied) {
        warnings_add(&subject->warnings,
                     "copies of a worker would share its memory, so --workers replays stand-ins");
        return 0;
    }

    int32_t rank = question->replay.rank;
    int captured = trace->capture && rank >= 0 ? rank_is_captured(trace, rank, err) : 1;

    if (captured < 0)
        return -1;
    if (!captured && question->verify)
        return error_set(
            err, STATUS_INPUT,
            "--verify needs the real kernels, and the capture is of another rank than %d", rank);
    if (!captured) {
        warnings_add(&subject->warnings,
                     "the capture is of another rank, so --rank %d replays stand-ins", rank);
        return 0;
    }
    question->replay.real = trace->capture || trace->capture_damage;
    return capture_need(trace, err) || cli_make_room(trace->capture, err)
               ? kernels_fail(question, err)
               : 0;
}

/* A schedule under which an op fails cannot be timed. */
static int settings_verify(struct question *question, struct error *err)
{
    struct subject *subject = &question->subject;
    __auto_type verifications = &question->answer.verifications;
    const struct verifier verifier = {
        .model = subject->model, .reference = VERIFY_PROGRAM, .rank = question->replay.rank};
    setting_array schedules = {0};
    bool unchanged = settings_change_nothing(question->settings.items, question->settings.count);

    if (array_push(&schedules, (struct setting){0}) ||
        array_append(&schedules, &question->settings) ||
        array_reserve(verifications, schedules.count)) {
        array_free(&schedules);
        return error_memory(err);
    }

    int rc = verify_settings(verifications->items, verifier, schedules.items,
                             unchanged ? 1 : schedules.count, &subject->warnings, err);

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

int kernels_prepare(struct question *question, struct error *err)
{
    struct subject *subject = &question->subject;

    if (((question->verify || any_setting_has(question, CHANGE_INDEPENDENT)) &&
         footprints_need(subject, NULL, err)) ||
        settings_vet(question->settings.items, question->settings.count, subject->model,
                     question->replay.rank, &subject->warnings, err))
        return -1;
    return question->verify ? settings_verify(question, err) : 0;
}
