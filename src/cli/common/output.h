/* Where a command may write. A slip such as `-o rank*.json` makes the shell name an input as the
 * output, so a file is replaced only by another of its own format. */
#pragma once

#include "base/outfile.h"

enum output_format {
    OUTPUT_TRACE,
    OUTPUT_CHROME_TRACE,
    OUTPUT_PAGE,
    OUTPUT_GPU_PROFILE,
    OUTPUT_FOLDED,
    OUTPUT_PLAN,
    OUTPUT_FORMATS
};

/* outfile_open() for a file in FORMAT. It also fails if PATH is "-", has the extension of another
 * format, or holds anything but that format. The files in a folder among INPUTS, and the one behind
 * "-", count as inputs. */
struct outfile *output_open(const char *path, enum output_format format, const char *const *inputs,
                            struct error *err);

/* Fails as output_open() would, which is better found out before a long run than after it. */
int output_check(const char *path, enum output_format format, const char *const *inputs,
                 struct error *err);
