/* The parent's side of a pass (replay/footprint/pass.h). */
#pragma once

#include "base/warnings.h"
#include "replay/footprint/code.h"
#include "replay/footprint/mem_accesses.h"

/* Fills empty MEM_ACCESSES with those of the kernels of TRACE's capture, in any order. */
int kernels_observe(mem_access_array *mem_accesses, const struct trace *trace,
                    const struct code *code, struct warnings *warnings, struct error *err);
