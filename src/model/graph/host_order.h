/* What the host needs of the order of captured ops: that some have ended before it goes on to use
 * or to free their memory. Everything here takes a capture with footprints. */
#pragma once

#include "model/graph/happens_before.h"

/* The range of its op's footprint that ACCESS conflicts with, or NULL. O(log accesses), and a step
 * for each range that it spans. */
const struct mem_access *host_access_conflict(const struct capture *capture,
                                              const struct host_access *access);

/* For each captured op, the time by which a host wait must have covered it; INT64_MAX if none need.
 * That is when one did in ORDER, or later where the host was seen to leave the op's memory alone.
 * A program need not rely on a query that succeeded, so a change must also meet the deadlines for
 * which no QUERIES_COUNT. The caller frees the result. */
int64_t *host_deadlines_new(const struct capture *capture, const struct happens_before *order,
                            bool queries_count);

static inline bool mem_access_is_pinned(const struct capture *capture,
                                        const struct mem_access *access)
{
    uint32_t region = capture_region_at(capture, access->address);

    return region != NONE && capture->regions.items[region].kind == REGION_PINNED;
}
