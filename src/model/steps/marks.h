/* The ranges that mark steps unless the user names others. */
#pragma once

#include <stdbool.h>
#include <string.h>

#include "base/array.h"
#include "base/text.h"

/* The first choice first. */
static const char *const default_step_selectors[] = {"range:ProfilerStep#*", "range:step"};

static inline bool range_marks_step(const char *name)
{
    for (size_t i = 0; i < LENGTH(default_step_selectors); i++)
        if (text_matches(strchr(default_step_selectors[i], ':') + 1, name))
            return true;
    return false;
}
