/* The limit on the size of files. A write that passes it would kill the recorded program. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/resource.h>

/* Sets errno if not. */
static inline bool file_may_reach(int64_t size_bytes)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_FSIZE, &limit) || (rlim_t)size_bytes <= limit.rlim_cur)
        return true;
    errno = EFBIG;
    return false;
}
