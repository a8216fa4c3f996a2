/* From delays that make a program fail to the fewest that still do. */
#pragma once

#include "live/shake/delays.h"

/* Returns 1 if the program fails under DELAYS, 0 if not, or -1 with the error in CONTEXT. */
typedef int failure_test(void *context, const shake_delay_array *delays);

/* Shrinks DELAYS, under which TEST fails, in place: first their number, then the launches of each.
 * Needs O(log n) tests when one delay is to blame, and gives up shrinking after a hundred or so.
 * Returns -1 if TEST does. */
int shake_delays_shrink(shake_delay_array *delays, failure_test *test, void *context);
