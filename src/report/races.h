/* Races, as text and as JSON. */
#pragma once

#include <stdio.h>

#include "model/analysis/races/races.h"

struct races_report {
    const struct trace *trace;
    const struct races *races;
    const char *no_replay; /* why nothing was replayed, or NULL */
    const struct warnings *warnings;
};

/* Write errors stay on OUT. Warnings go into JSON alone.  */
void races_print(const struct races_report *report, FILE *out);
void races_print_json(const struct races_report *report, FILE *out);
