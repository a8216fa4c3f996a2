/* How users name the files and functions of a trace's frames. */
#pragma once

#include "trace/trace.h"

/* The shortest end of the path FILE, from a slash on, that no other file of TRACE's frames has. It
 * lives as long as TRACE. O(frames). */
const char *file_tail(const struct trace *trace, uint32_t file);

/* Whether the glob PATTERN matches PATH, or an end of it that follows a slash. */
bool path_matches(const char *pattern, const char *path);

/* Whether it matches FUNCTION with or without its classes, namespaces and parameters. */
bool function_matches(const char *pattern, const char *function);
