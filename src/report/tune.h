/* What `weir tune` has found. */
#pragma once

#include <stdio.h>

#include "live/tune/tuning.h"

/* PATH is that of the plan. Each fails only if the layout cannot be made. */
int tuning_print(const struct tuning *tuning, const char *path, FILE *out, struct error *err);
int tuning_print_json(const struct tuning *tuning, const char *path, FILE *out, struct error *err);
