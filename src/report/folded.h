/* Folded stacks, which flame graph tools read: a line for each stack, with its frames from the
 * outside in, and its time in nanoseconds. */
#pragma once

#include <stdio.h>

#include "trace/trace.h"

/* Writes the time of all ops below a root "GPU", and the host's below "host" and "waiting". */
void folded_print(FILE *out, const struct trace *trace);

/* Whether PATH starts as what that writes does. */
bool folded_is_file(const char *path);
