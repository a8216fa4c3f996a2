#include "report/format/table.h"

#include <stdarg.h>
#include <string.h>

#include "base/number.h"
#include "base/text.h"

enum {
    GUTTER = 2
};

void table_cell(struct table *table, const char *format, ...)
{
    va_list args;

    va_start(args, format);
    array_push(&table->cells, text_vformat(format, args));
    va_end(args);
}

void table_cell_list(struct table *table, const char *const *texts)
{
    for (; *texts; texts++)
        table_cell(table, "%s", *texts);
}

static void cells_print(const struct table *table, const size_t *widths, FILE *out)
{
    size_t columns = strlen(table->columns), column = 0;
    size_t owed = 0; /* spaces wait for a text to follow them, so that no line ends in any */

    array_each (cell, &table->cells) {
        size_t padding = widths[column] - text_width(*cell);
        bool right = table->columns[column] == 'r';

        if (!column && table->indent)
            fputs(table->indent, out);
        owed += right ? padding : 0;
        if (**cell) {
            fprintf(out, "%*s", (int)owed, "");
            text_print(out, *cell);
            owed = 0;
        }
        owed += GUTTER + (right ? 0 : padding);
        if (++column == columns || array_index(&table->cells, cell) + 1 == table->cells.count) {
            fputc('\n', out);
            column = owed = 0;
        }
    }
}

void table_print(struct table *table, FILE *out)
{
    size_t columns = strlen(table->columns);
    size_t *widths = zeroed_new(columns, sizeof *widths);

    for (uint32_t i = 0; i < table->cells.count; i++) {
        size_t width = text_width(table->cells.items[i]);

        widths[i % columns] = MAX(widths[i % columns], width);
    }
    cells_print(table, widths, out);
    free(widths);
    array_each (cell, &table->cells)
        free(*cell);
    array_free(&table->cells);
}
