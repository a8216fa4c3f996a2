/* Text in aligned columns, safe for a terminal whatever the cells hold. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "base/array.h"
#include "base/error.h"

/* Start from {.columns = ALIGNMENTS}, with one letter a column: 'l' for left, 'r' for right. */
struct table {
    const char *columns;
    const char *indent; /* before each line, or NULL */
    ARRAY(char *) cells;
};

/* Appends one cell. Rows fill from left to right. */
void table_cell(struct table *table, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Appends one cell for each of the texts that follow. */
#define table_cells(table, ...) table_cell_list(table, (const char *const[]){__VA_ARGS__, NULL})
void table_cell_list(struct table *table, const char *const *texts);

/* Writes the rows, and frees them. */
void table_print(struct table *table, FILE *out);
