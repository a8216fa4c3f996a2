/* The live engine's answer, and the command that asks for one. */
#pragma once

#include "base/json.h"
#include "report/prediction.h"

/* For the first setting. They need no model. */
prediction_printer live_print, live_print_json;

/* Where OUTCOME is unclear and the running program could settle it, these give the command that
 * does: as a line of text, and as "live_command" or null. The first returns whether it printed. */
bool live_command_print(FILE *out, const char *indent, const struct outcome *outcome,
                        const struct setting *setting, const struct model *model);
void json_live_command(struct json *json, const struct outcome *outcome,
                       const struct setting *setting, const struct model *model);
