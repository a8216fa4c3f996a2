/* Addresses in programs and libraries as lines of their source, by addr2line. */
#pragma once

#include "base/names.h"

/* Its texts are names in a pool. */
struct source_line {
    uint64_t address;
    uint32_t module;
    uint32_t function, file, line; /* 0 where unknown */
    uint32_t inlined_at;           /* a later line, or 0 */
};
typedef ARRAY(struct source_line) source_line_array;

/* Fills in those of LINES that are in MODULE, and appends the lines that they were inlined at.
 * Returns 0, or an errno if addr2line could not be run or memory ran out. */
int lines_resolve(source_line_array *lines, uint32_t module, struct names *names);
