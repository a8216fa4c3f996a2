/* A capture's footprints in a few numbers. */
#pragma once

#include <stdio.h>

#include "base/warnings.h"
#include "trace/trace.h"

/* TRACE's capture has footprints. */
void footprints_print(FILE *out, const struct trace *trace);
void footprints_print_json(FILE *out, const struct trace *trace, const struct warnings *warnings);
