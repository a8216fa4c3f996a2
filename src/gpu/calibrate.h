/* Measuring what things cost on a GPU of this machine. */
#pragma once

#include "model/sim/gpu_profile.h"

/* Fills PROFILE for GPU number ORDINAL, in a few seconds. What could not be measured is 0, with a
 * warning. Fails with STATUS_MISSING without that GPU. It forks, so call it with no other threads
 * and before any use of CUDA. */
int gpu_calibrate(struct gpu_profile *profile, int ordinal, struct warnings *warnings,
                  struct error *err);
