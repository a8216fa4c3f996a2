/* A sweep as a page: throughput with its bounds against each option that varies, and a table. */
#pragma once

#include <stdio.h>

#include "model/whatif/answer.h"

/* Writes the page to OUT, whose errors stay on it. SETTINGS has one entry for each of ANSWER's
 * changed outcomes. TITLE names the trace. */
void plot_write(FILE *out, const char *title, const struct answer *answer,
                const struct setting *settings, const struct warnings *warnings);
