/* The pace of a program's steps, timed just before it was recorded, and its keys in `meta`. */
#pragma once

/* What each node adds to the host's time in a graph launch while CUPTI is in the process, though it
 * is asked for nothing. From CUDA 13.0 on an H200's host. */
#define CUPTI_NODE_NS 380

#define META_PACE_NS "pace_ns"             /* the median step */
#define META_PACE_ERROR_NS "pace_error_ns" /* its standard error */
#define META_PACE_WATCH_NS "pace_watch_ns" /* what the recorder added to each call meanwhile */
/* Present if call.overhead_ns was fitted to that pace: the factor on the recorder's estimate. */
#define META_OVERHEAD_SCALE "overhead_scale"
