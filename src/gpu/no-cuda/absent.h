#pragma once

#include "base/error.h"

/* Fails with STATUS_MISSING, saying that this build has no CUDA. */
int gpu_unsupported(struct error *err);
