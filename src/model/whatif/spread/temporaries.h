/* Temporaries: values that could live anywhere, and are chained to others only by their address.
 *
 * A value is the spans that pass bytes to each other. It is a temporary if they lie in one region,
 * are all reached through arguments and read nothing that they have not written, and if another
 * value takes over their memory in that region. So the last user of a block stays in it. */
#pragma once

#include "model/graph/data_flow.h"
#include "model/whatif/change.h"
#include "model/whatif/spread/regions.h"
#include "model/whatif/spread/spans.h"

struct temporary {
    uint64_t address, end; /* around all its spans */
    uint64_t kind;         /* equal where the same kernels use them */
    uint32_t first_span;
};

struct temporaries {
    struct pointer_spans spans;
    ARRAY(struct temporary) all; /* in order of their first captured op */
    uint32_t *of_spans;          /* for each span, or NONE */
    uint32_t *next_spans;        /* for each span, the next of its temporary, or NONE */
};

/* Fills zeroed TEMPORARIES with those that SETTING lets move. */
void temporaries_find(struct temporaries *temporaries, const struct capture *capture,
                      const struct fork_regions *regions, const struct setting *setting);
void temporaries_free(struct temporaries *temporaries);

/* As dependences_find(), among the captured ops of one captured REGION, and as if each temporary
 * had an address of its own. */
void temporaries_dependences(dependence_array *dependences, const struct temporaries *temporaries,
                             const struct fork_regions *regions, uint32_t region);
