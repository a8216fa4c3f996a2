/* What shaking found, for people and as JSON. */
#pragma once

#include <stdio.h>

#include "live/shake/shake.h"

/* Only how the program failed, which is known before the cause is. */
void shake_print_failure(const struct shake *shake, FILE *out);

void shake_print(const struct shake *shake, const struct shake_options *options, FILE *out);

void shake_print_json(const struct shake *shake, const struct shake_options *options,
                      const struct warnings *warnings, FILE *out);
