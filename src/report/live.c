#include "report/live.h"

#include "base/text.h"
#include "model/whatif/live.h"
#include "report/format/figures.h"
#include "report/format/wording.h"

#define TRUST                                                                                      \
    "The bounds are 95% intervals over the rounds, widened by the most that weir's own work in "   \
    "the program can have cost."

/* As options, for the caller to free. */
static char *changes_text(const struct prediction *prediction)
{
    char *changes = setting_text(prediction->settings);
    struct text_buffer buffer;
    FILE *out = text_buffer_open(&buffer);

    fputs(changes, out);
    if (prediction->answer->plan) {
        fputs(*changes ? " --plan " : "--plan ", out);
        text_print_quoted(out, prediction->answer->plan);
    }
    free(changes);
    return text_buffer_close(&buffer);
}

int live_print(const struct prediction *prediction, FILE *out, struct error *err)
{
    const struct answer *answer = prediction->answer;
    const struct outcome *outcome = answer->changed.items;
    const struct summary *runs[] = {&answer->baseline.summary, &outcome->summary};
    char *changes = changes_text(prediction);

    (void)err;
    headline_print(answer, *changes ? changes : "No change", "run", out);
    free(changes);
    fputc('\n', out);
    runs_print(runs, (const char *[]){"baseline", "changed"}, LENGTH(runs), out);
    fputc('\n', out);
    paragraph_print(out, 0, "Ran the program itself on %s, in %u rounds.%s%s",
                    *answer->gpu ? answer->gpu : "an unknown GPU", answer->rounds,
                    verbose_output ? " " TRUST : "",
                    gain_verdict(outcome_gain(outcome)) == VERDICT_UNCLEAR
                        ? " More --rounds narrow the part of the bounds that is noise."
                        : "");
    return 0;
}

int live_print_json(const struct prediction *prediction, FILE *out, struct error *err)
{
    const struct answer *answer = prediction->answer;
    char *changes = changes_text(prediction);
    struct json json = {.out = out};

    (void)err;
    json_open_object(&json, NULL);
    json_string(&json, "engine", answer->engine);
    json_string(&json, "gpu", answer->gpu);
    json_integer(&json, "rounds", answer->rounds);
    json_string(&json, "trust", TRUST);
    json_string(&json, "changes", changes);
    json_summary(&json, "baseline", &answer->baseline.summary, NULL);
    json_summary(&json, "changed", &answer->changed.items->summary, NULL);
    json_speedups(&json, answer->changed.items);
    json_warnings(&json, prediction->warnings);
    json_close_object(&json);
    free(changes);
    return 0;
}

/* For the caller to free; NULL where it would not help. */
static char *live_command_new(const struct outcome *outcome, const struct setting *setting,
                              const struct model *model)
{
    if (gain_verdict(outcome_gain(outcome)) != VERDICT_UNCLEAR ||
        !setting_runs_live(setting, model))
        return NULL;

    char *changes = setting_text(setting);
    char *command = text_format("weir run %s --compare -- PROGRAM", changes);

    free(changes);
    return command;
}

bool live_command_print(FILE *out, const char *indent, const struct outcome *outcome,
                        const struct setting *setting, const struct model *model)
{
    char *command = live_command_new(outcome, setting, model);

    if (!command)
        return false;
    fprintf(out, "%sThe program itself can settle it: ", indent);
    text_print(out, command);
    fputc('\n', out);
    free(command);
    return true;
}

void json_live_command(struct json *json, const struct outcome *outcome,
                       const struct setting *setting, const struct model *model)
{
    char *command = live_command_new(outcome, setting, model);

    json_string(json, "live_command", command);
    free(command);
}
