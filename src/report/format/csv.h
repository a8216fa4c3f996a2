/* Writes CSV as it goes: RFC 4180's quoting, with line feeds. Write errors stay on the stream, for
 * whoever closes it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* Start from {.out = STREAM}. */
struct csv {
    FILE *out;
    bool follows; /* the next field needs a comma */
};

/* Text that a spreadsheet would take for a formula gets an apostrophe before it, and what a
 * terminal would obey comes out as escapes, but for line feeds. NULL gives an empty field. */
void csv_text(struct csv *csv, const char *text);
void csv_integer(struct csv *csv, int64_t value);
void csv_real(struct csv *csv, double value); /* an empty field unless finite */

void csv_end_row(struct csv *csv);
