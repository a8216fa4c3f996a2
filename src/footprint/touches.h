/* Lists of touches that may be in any order and overlap, on their way into a capture. Functions
 * that return an int return -1 when out of memory. */
#pragma once

#include "trace/capture/capture.h"

typedef __typeof__(((struct capture *)0)->touches) touch_array;

enum {
    RANGE_LIMIT = 1 << 15 /* for one kind of access by one deed, or for one tensor */
};

/* Joins the TOUCHES of one deed, of which those with the same access do not overlap. Where more
 * than RANGE_LIMIT of those remain, the narrowest gaps are bridged, and so are no longer exact. */
void touches_thin(touch_array *touches);

/* Orders TOUCHES as a capture's are, and keeps what they say of each byte. O(n log n). */
int touches_settle(touch_array *touches);

/* The addresses from `start` to `end`, and what to add to them. */
struct shift {
    uint64_t start, end, offset;
};
typedef ARRAY(struct shift) shift_array;

/* Sorts SHIFTS and cuts off their overlaps. */
void shifts_settle(shift_array *shifts);

/* Appends the parts of TOUCH that settled SHIFTS cover, at their new addresses. */
int touches_add_shifted(touch_array *touches, struct touch touch, const shift_array *shifts);

/* Appends, as DEED's conservative ACCESS, each region that a word of BYTES points into. */
int touches_add_named(touch_array *touches, const struct capture *capture, const uint8_t *bytes,
                      size_t size_bytes, uint32_t deed, uint8_t access);

/* The same for the words of DEED's arguments. */
int touches_add_arguments(touch_array *touches, const struct capture *capture, uint32_t deed,
                          uint8_t access);
