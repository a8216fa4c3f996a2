/* What an idea means to the one who has to carry it out. */
#pragma once

#include "model/analysis/advise/advice.h"

struct remedy {
    char title[1280]; /* holds names from the trace */
    const char *how;
    const char *risk; /* what makes the change unsafe or the figure optimistic; NULL if nothing */
};

/* IDEA is one of ADVICE's. */
struct remedy remedy_of(const struct advice *advice, const struct idea *idea,
                        const struct trace *trace);
