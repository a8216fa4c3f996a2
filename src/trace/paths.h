/* How users name the files and functions of a trace's frames. */
#pragma once

#include "trace/trace.h"

/* The shortest end of the path FILE, from a slash on, that no other file of TRACE's frames has. It
 * lives as long as TRACE. O(frames). */
const char *file_tail(const struct trace *trace, uint32_t file);

/* Whether the glob PATTERN matches PATH, or an end of it that follows a slash. */
bool path_matches(const char *pattern, const char *path);

/* Whether it matches PATH in that way, alone or as PATH:LINE. */
bool place_matches(const char *pattern, const char *path, uint32_t line);

/* Whether it matches NAME with or without its classes and namespaces. */
bool qualified_name_matches(const char *pattern, const char *name);

/* The same for a FUNCTION that may be followed by its parameters. Only this one allocates. */
bool function_matches(const char *pattern, const char *function);
