/* Writes a schedule into a graph, as the streams, records and waits that a programmer would. */
#pragma once

#include "model/whatif/rewrite.h"
#include "model/whatif/spread/schedule.h"

/* Moves the launches of all REGIONS, which were found in the rewrite's graph or in one that it is
 * a copy of, to their branches in SCHEDULE. */
void forks_write(struct rewrite *rewrite, const struct fork_regions *regions,
                 const struct stream_schedule *schedule);
