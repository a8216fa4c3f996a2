/* Measures what recording costs on this machine, by timing the same calls in a recorded process and
 * in a plain one. Both are its own, so that the program is never touched. */
#pragma once

#include "base/error.h"
#include "record/protocol/control.h"

/* RECORDER is the library to inject, and CUPTI the one that the program used. Takes about as long
 * as starting CUDA does. */
int probe_measure(struct recording_cost *cost, const char *recorder, const char *cupti,
                  struct error *err);
