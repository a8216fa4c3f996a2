/* What a question that is replayed needs for the program's own kernels. */
#pragma once

#include "cli/question.h"

/* Decides whether the kernels of a loaded QUESTION will be real, and if so makes room for them. */
int kernels_choose(struct question *question, struct error *err);

/* Makes its settings safe for real kernels, and verifies them if that was asked for. */
int kernels_prepare(struct question *question, struct error *err);

/* Adds to ERR that stand-ins may do, if the kernels were real and it speaks of "the capture".
 * Returns -1. */
int kernels_fail(const struct question *question, struct error *err);
