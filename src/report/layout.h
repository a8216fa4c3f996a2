/* Which work a setting puts on which stream, and where the waits go. */
#pragma once

#include "base/json.h"
#include "model/whatif/change.h"

/* Each applies SETTING anew, and writes nothing unless footprints had a part in it. The second
 * writes the key "layout" into an open object. */
int layout_print(FILE *out, const struct setting *setting, const struct model *model,
                 struct error *err);
int json_layout(struct json *json, const struct setting *setting, const struct model *model,
                struct error *err);
