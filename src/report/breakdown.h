/* What `weir report` and `weir compare` print. */
#pragma once

#include <stdio.h>

#include "model/analysis/compare/compare.h"

enum {
    BREAKDOWN_ROWS = 5 /* of each list, which keeps the text to one screen */
};

/* How a report_data is introduced, and how much of it is shown. */
struct breakdown_layout {
    const char *path;
    const struct scope_options *scope;
    uint32_t rows; /* of each list in the text */
};

void breakdown_print(FILE *out, const struct report_data *report_data,
                     const struct breakdown_layout *layout);
void breakdown_print_json(FILE *out, const struct report_data *report_data,
                          const struct breakdown_layout *layout, const struct warnings *warnings);

/* PATHS are those of A and B. */
void comparison_print(FILE *out, const struct comparison *comparison, const char *const paths[2],
                      uint32_t rows);
void comparison_print_json(FILE *out, const struct comparison *comparison,
                           const char *const paths[2], const struct warnings *warnings);
