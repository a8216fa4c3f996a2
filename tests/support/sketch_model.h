/* The model of a trace, for tests of what reads one. Aborts on failure. */
#pragma once

#include "model/sim/model.h"

/* Takes over TRACE, and finds its steps if it has none. */
struct model *sketch_model(struct trace *trace);

/* Frees MODEL and its trace. */
void sketch_model_free(struct model *model);
