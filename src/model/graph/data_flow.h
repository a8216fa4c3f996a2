/* How data flows between the ops of a capture with footprints, when they run in order of
 * issue. An atomic update counts as a read and a write. */
#pragma once

#include "trace/capture/capture.h"

/* Memory, cut wherever an access begins or ends: cell i runs from bounds[i] to bounds[i + 1]. */
struct cells {
    ARRAY(uint64_t) bounds;
};

/* Fills zeroed CELLS in O(n log n). The caller frees them. */
void cells_cut(struct cells *cells, const struct capture *capture);
void cells_free(struct cells *cells);

/* The cell that begins at ADDRESS, which is one of the bounds. An access has the cells from that of
 * its address up to that of its end. O(log cells). */
uint32_t cell_at(const struct cells *cells, uint64_t address);

enum {
    DEPENDS_ON_VALUE = 1 << 0,   /* read after write: `dst` reads what `src` wrote */
    DEPENDS_ON_STORAGE = 1 << 1, /* `dst` overwrites what `src` read or wrote */
};

/* Captured op `dst` must follow the earlier captured op `src`. */
struct dependence {
    uint32_t src, dst;
    uint8_t needs;
};
typedef ARRAY(struct dependence) dependence_array;

/* Appends the dependences, by `dst`, each pair once. Of any two captured ops that access the same
 * byte, one of them writing, the later then follows the earlier through a chain of these. A write
 * that is not exact may leave the old value, and so needs it. Takes a step for each cell of each
 * access. */
void dependences_find(dependence_array *dependences, const struct capture *capture);
