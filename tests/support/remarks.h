/* Searching what an answer warned of or noted. */
#pragma once

#include <string.h>

#include "base/warnings.h"

static inline bool texts_mention(const text_array *texts, const char *part)
{
    array_each (text, texts)
        if (strstr(*text, part))
            return true;
    return false;
}

static inline bool warnings_mention(const struct warnings *warnings, const char *part)
{
    return texts_mention(&warnings->texts, part) || texts_mention(&warnings->notes, part);
}
