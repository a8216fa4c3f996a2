/* The parts that the reports of simulate, replay, sweep and advise share. */
#pragma once

#include "base/json.h"
#include "base/time.h"
#include "model/whatif/verdict.h"

/* For use within one expression, as duration_show(). A number has three digits or, if it is
 * larger, no decimals; a gain is "1.80 (1.70 to 1.92)". */
struct phrase {
    char text[128];
};
struct phrase number_show(double value);
struct phrase gain_show(struct gain gain);

/* A few words for a table. */
const char *verdict_show(const struct answer *answer, enum verdict verdict);

/* Says which engine gave ANSWER, what its bounds mean, and what it cannot know. */
void provenance_print(FILE *out, const struct answer *answer, const struct model *model);

/* Each writes keys into an open object. The first says what provenance_print() does. */
void json_provenance(struct json *json, const struct answer *answer, const struct model *model);
void json_speedups(struct json *json, const struct outcome *outcome);

/* Writes a RUN object. TRACE names its steps. */
void json_summary(struct json *json, const char *key, const struct summary *summary,
                  const struct trace *trace);
