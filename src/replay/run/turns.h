/* The order in which processes that shared a GPU had their time slices. */
#pragma once

#include "model/sim/model.h"

/* Sorts PROCESSES, of MODEL's graph or of a change of it, so that each comes after the one that
 * most often handed it the GPU. Where the trace does not say, they keep their order. */
void turns_order(index_array *processes, const struct model *model);
