/* Which settings can be applied to a running program. */
#pragma once

#include "model/graph/select/terms.h"
#include "model/whatif/change.h"

/* Fails for a term that only a trace can be matched against. */
int term_check_live(const struct term *term, struct error *err);

/* The streams that CHANGE lists, which has VALUE_STREAMS, for the caller to free. */
typedef ARRAY(struct stream_name) stream_name_array;
stream_name_array change_streams(const struct change *change);

/* Fails, naming the change, if SETTING has one that no program allows. */
int setting_check_live(const struct setting *setting, struct error *err);

/* Whether `weir run --compare` can be expected to measure SETTING on the program of MODEL. O(n). */
bool setting_runs_live(const struct setting *setting, const struct model *model);
