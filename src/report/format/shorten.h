/* Names short enough to read. */
#pragma once

#include <stddef.h>

enum {
    SHORT_NAME_WIDTH = 60,       /* suits a column of a table */
    SHORT_NAME_WIDTH_LIMIT = 120 /* a greater width counts as this */
};

struct short_name {
    char text[4 * SHORT_NAME_WIDTH_LIMIT + 1];
};

/* NAME, which is UTF-8, in at most WIDTH characters (at least 8), ending in "..." if it was cut.
 * This is for ranges and steps, whose names may only look like functions, as "layer(1)" does. */
struct short_name name_cut(const char *name, size_t width);

/* The same for an op. A C++ function first loses its return type, namespaces and parameters, and of
 * its template arguments keeps those that say what it computes, and on what:
 *
 *     vectorized_elementwise_kernel<MulFunctor, Half>
 *
 * Different names may give the same result, so it is for showing and not for selecting. It is still
 * the user's text, to be escaped. Use `name_shorten(name, width).text` within one expression. */
struct short_name name_shorten(const char *name, size_t width);

typedef struct short_name name_shortener(const char *name, size_t width);

/* Shortens COUNT different NAMES that are shown together, for the caller to free. Those that would
 * look alike end in the words that tell them apart:
 *
 *     flash_fwd_kernel<Flash_fwd_kernel_traits, half_t> [128]
 */
struct short_name *names_shorten(const char *const *names, size_t count, size_t width,
                                 name_shortener *shorten);
