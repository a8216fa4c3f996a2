/* Where ops that have no call were launched: before the profile began, or by a call that it lacks.
 */
#pragma once

#include "trace/trace.h"

enum launch_position {
    LAUNCH_BEFORE_FIRST_CALL, /* than the process's first call, and so perhaps than the profile */
    LAUNCH_BEFORE_CALL,       /* in the gap before the call */
    LAUNCH_AFTER_LAST_CALL,   /* the process's last call */
};

struct inferred_launch {
    uint32_t op;
    uint32_t call; /* of a thread of its process that launches; NONE if there is no such thread */
    uint8_t place; /* enum launch_position */
};
typedef ARRAY(struct inferred_launch) inferred_launch_array;

/* Appends an inferred launch for each such op, in order of issue, which keeps each stream's order.
 * O(n log n). */
void inferred_launches_find(inferred_launch_array *inferred, const struct trace *trace);
