/* What may be concluded from an answer, and what may not. */
#pragma once

#include "model/whatif/answer.h"

/* A speed-up over the baseline, with its bounds. */
struct gain {
    double value, low, high;
};

#define GAIN_WORTH_A_CHANGE 1.03

enum verdict {
    VERDICT_FASTER,
    VERDICT_SLOWER,
    VERDICT_SAME,    /* the bounds allow no difference that matters */
    VERDICT_UNCLEAR, /* the bounds allow a difference, and allow none */
    VERDICTS
};

extern const char *const verdict_names[VERDICTS];

/* The steady steps' speed-up, or without such steps the span's. */
struct gain outcome_gain(const struct outcome *outcome);

enum verdict gain_verdict(struct gain gain);

/* Outcome 0 is the baseline's, and outcome i + 1 that of setting i. */
static inline const struct outcome *answer_outcome(const struct answer *answer, uint32_t index)
{
    return index ? &answer->changed.items[index - 1] : &answer->baseline;
}

/* Whether no outcome beats outcome INDEX. A best one exists only if this holds for one alone. */
bool answer_leads(const struct answer *answer, uint32_t index);

/* The outcome that beats all others, or NONE. */
uint32_t answer_best(const struct answer *answer);

/* How much of the ideal gain setting INDEX gets from its count of workers, streams or devices,
 * whichever first varies among the settings that are otherwise alike: its gain over that of the
 * smallest count, divided by the ratio of the counts. NAN if no count varies. */
double answer_efficiency(const struct answer *answer, const struct setting *settings,
                         uint32_t index);

/* Warns where ANSWER deserves less trust than its bounds suggest. */
void answer_add_warnings(const struct answer *answer, const struct model *model,
                         struct warnings *warnings);
