#include "report/format/figures.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "model/sim/excerpt.h"
#include "report/format/wording.h"

struct phrase number_show(double value)
{
    struct phrase phrase = {"-"};
    int decimals = value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;

    if (value > 0 && value < 0.0995)
        snprintf(phrase.text, sizeof phrase.text, "%#.2g", value);
    else if (isfinite(value))
        snprintf(phrase.text, sizeof phrase.text, "%.*f", decimals, value);
    return phrase;
}

struct phrase gain_show(struct gain gain)
{
    struct phrase phrase;

    if (isfinite(gain.high))
        snprintf(phrase.text, sizeof phrase.text, "%s (%s to %s)", number_show(gain.value).text,
                 number_show(gain.low).text, number_show(gain.high).text);
    else
        snprintf(phrase.text, sizeof phrase.text, "%s (no bounds)", number_show(gain.value).text);
    return phrase;
}

const char *verdict_show(const struct answer *answer, enum verdict verdict)
{
    if (verdict == VERDICT_UNCLEAR)
        return answer->kernels ? "difference inside the noise" : "difference inside the bounds";
    return verdict == VERDICT_SAME ? "no real difference" : verdict_names[verdict];
}

static const char *trust_of(const struct answer *answer)
{
    if (!answer->kernels)
        return "The bounds are the model's range, not a measurement, and it cannot know cache and "
               "power effects.";
    if (!strcmp(answer->kernels, "real"))
        return "The bounds are 95% intervals over the rounds. Host work was replayed as timed "
               "gaps.";
    return "The bounds are 95% intervals over the rounds. They cover noise alone: stand-ins do not "
           "compete for memory bandwidth or cache as real kernels may.";
}

void provenance_print(FILE *out, const struct answer *answer, const struct model *model)
{
    const char *gpu = *answer->gpu ? answer->gpu : "an unknown GPU";
    char engine[256], overhead[128] = "";

    if (answer->kernels)
        snprintf(engine, sizeof engine, "Replayed on %s with %s kernels, in %u round%s.", gpu,
                 answer->kernels, answer->rounds, plural(answer->rounds));
    else if (model->trace->excerpt.whole)
        snprintf(engine, sizeof engine, "Simulated for %s, with %u steps standing for all %u.", gpu,
                 excerpt_count_representatives(model->trace), model->trace->steps.count);
    else
        snprintf(engine, sizeof engine, "Simulated for %s.", gpu);
    if (model->overhead_ns)
        snprintf(overhead, sizeof overhead,
                 "The profiler's own cost, %s of host time, was subtracted.",
                 duration_show(model->overhead_ns).text);
    if (verbose_output)
        paragraph_print(out, 0, "%s %s %s", engine, trust_of(answer), overhead);
    else
        paragraph_print(out, 0, "%s%s", engine,
                        model->overhead_ns ? " The profiler's own cost was taken out." : "");
}

void json_provenance(struct json *json, const struct answer *answer, const struct model *model)
{
    json_string(json, "engine", answer->engine);
    json_string(json, "gpu", answer->gpu);
    if (answer->kernels) {
        json_string(json, "kernels", answer->kernels);
        json_integer(json, "rounds", answer->rounds);
    }
    if (model->trace->excerpt.whole)
        json_integer(json, "representative_steps", excerpt_count_representatives(model->trace));
    json_string(json, "trust", trust_of(answer));
    json_integer(json, "overhead_ns", model->overhead_ns);
}

void json_speedups(struct json *json, const struct outcome *outcome)
{
    json_real(json, "speedup", outcome->speedup);
    json_real(json, "speedup_low", outcome->speedup_low);
    json_real(json, "speedup_high", outcome->speedup_high);
    json_real(json, "step_speedup", outcome->step_speedup);
    json_real(json, "step_speedup_low", outcome->step_speedup_low);
    json_real(json, "step_speedup_high", outcome->step_speedup_high);
    json_string(json, "verdict", verdict_names[gain_verdict(outcome_gain(outcome))]);
}

void json_summary(struct json *json, const char *key, const struct summary *summary,
                  const struct trace *trace)
{
    json_open_object(json, key);
    json_integer(json, "span_ns", summary->span_ns);
    json_integer(json, "span_low_ns", summary->span_low_ns);
    json_integer(json, "span_high_ns", summary->span_high_ns);
    json_integer(json, "idle_ns", summary->idle_ns);
    json_integer(json, "workers", summary->workers);
    json_integer(json, "steps", summary->steps);
    json_integer(json, "step_ns", summary->step_ns);
    json_integer(json, "step_p50_ns", summary->step_p50_ns);
    json_integer(json, "step_p95_ns", summary->step_p95_ns);
    json_integer(json, "step_p99_ns", summary->step_p99_ns);
    json_real(json, "steps_per_s", summary->steps_per_s);
    json_real(json, "job_steps_per_s", summary_job_steps_per_s(summary));
    json_real(json, "steps_per_s_low", summary->steps_per_s_low);
    json_real(json, "steps_per_s_high", summary->steps_per_s_high);
    json_integer(json, "other_steps", summary->other_steps);
    json_open_array(json, "groups");
    for (uint32_t i = 0; i < summary->group_count; i++) {
        const struct step_group *group = &summary->groups[i];

        json_open_object(json, NULL);
        json_integer(json, "phase", group->group);
        json_string(json, "name", trace_name(trace, group->name));
        json_integer(json, "steps", group->steps);
        json_integer(json, "ops", group->ops);
        json_integer(json, "step_ns", group->step_ns);
        json_close_object(json);
    }
    json_close_array(json);
    json_close_object(json);
}
