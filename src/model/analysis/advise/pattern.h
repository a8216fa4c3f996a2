/* Globs for the commands that advice prints. Kernel names run to thousands of characters, so a
 * pattern keeps a name's beginning, and then only the words that tell it from the others. */
#pragma once

#include "trace/stacks.h"

/* A short pattern, for the caller to free, that matches NAME and as few other names with a true
 * entry in OTHERS as a pattern can. It holds nothing that a selector or a terminal would act on.
 * With NULL for OTHERS it spells NAME out. */
char *pattern_for_name(const struct trace *trace, uint32_t name, const bool *others);

/* NAME spelled out likewise, but with `*` for its numbers if it is NUMBERED. */
char *pattern_for_range(const struct trace *trace, uint32_t name, bool numbered);

/* TEXT spelled out likewise. */
char *pattern_for_text(const char *text);

/* The terms, each after an `&`, that select the lines of SITE; "" if it has none. */
char *terms_for_site(const struct trace *trace, struct site site);
