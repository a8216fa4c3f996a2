/* What a replay's verification found. */
#pragma once

#include "base/json.h"
#include "report/prediction.h"

/* A paragraph for each schedule of PREDICTION that was verified, if any was. */
void verifications_print(const struct prediction *prediction, FILE *out);

/* Writes that of ROW, which is 0 for the baseline and i + 1 for setting i, if it was verified. */
void json_verification(struct json *json, const char *key, const struct prediction *prediction,
                       uint32_t row);
