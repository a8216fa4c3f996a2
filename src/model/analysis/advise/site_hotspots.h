/* Where in the program's source the steady steps' time goes. SITES are those of sites_find().
 * Tables are closed, with the heaviest row first, and are the caller's to free. */
#pragma once

#include "model/analysis/sites/costs.h"

#define DATA_LOADER_FILE "torch/utils/data/dataloader.py"
#define ELEMENTWISE_KERNELS "*elementwise*"

/* Fills two zeroed tables with the host's time in long gaps between calls, by line: that within
 * PyTorch's DataLoader, by the line that asks it for a batch, and all other. */
void long_gaps_by_site(struct site_table *loader, struct site_table *others,
                       const struct trace *trace, const struct site *sites);

/* How many elementwise kernels follow another from the same function. A row's frame is the first
 * line of the function that launches one. */
struct site_table fusible_by_function(const struct trace *trace, const struct site *sites);

/* The site with most of the time of the ops called NAME, or with NONE of the pageable copies; and
 * its SHARE of that time. */
struct site main_site_of_ops(const struct trace *trace, const struct site *sites, uint32_t name,
                             double *share);
