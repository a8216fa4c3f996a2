/* Advice, as text and as JSON. */
#pragma once

#include <stdio.h>

#include "model/analysis/advise/advice.h"

struct advice_report {
    const struct model *model;
    const struct advice *advice;
    const struct answer *replayed; /* for the first idea, or NULL */
    const char *arguments;         /* that load the same model, quoted for a shell */
    const struct warnings *warnings;
};

/* Write errors stay on OUT. Warnings go into JSON alone. */
void advice_print(const struct advice_report *report, FILE *out);
void advice_print_json(const struct advice_report *report, FILE *out);
