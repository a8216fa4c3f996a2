/* Compression as a stream. */
#pragma once

#include <stdio.h>

/* A stream that writes to TARGET as gzip. The caller closes it, which leaves TARGET open, and fails
 * if any write did. */
FILE *gzip_open(FILE *target);
