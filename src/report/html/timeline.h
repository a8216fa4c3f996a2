/* Traces on a timeline, as one page that needs nothing else. The page gets each trace's tables as
 * they are stored; the scripts in page/ lay them out and draw them. */
#pragma once

#include <stdio.h>

#include "model/analysis/critical_path/explanation.h"
#include "model/sim/summary.h"

struct timeline_trace {
    const char *title;
    const struct trace *trace;
    const struct explanation *explanation; /* NULL if there is none */
    struct summary summary;
    struct warnings warnings;
};

/* Writes COUNT > 0 TRACES, one above the other, to OUT, whose errors stay on it. O(n).  */
void timeline_write(FILE *out, const struct timeline_trace *traces, size_t count);
