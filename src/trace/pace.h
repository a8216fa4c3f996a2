/* Keys of `meta` for the pace of a program's steps, timed just before it was recorded. */
#pragma once

#define META_PACE_NS "pace_ns"             /* the median step */
#define META_PACE_ERROR_NS "pace_error_ns" /* its standard error */
#define META_PACE_WATCH_NS "pace_watch_ns" /* what the recorder added to each call meanwhile */
/* Present if call.overhead_ns was fitted to that pace: the factor on the recorder's estimate. */
#define META_OVERHEAD_SCALE "overhead_scale"
