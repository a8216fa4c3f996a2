#include "report/format/csv.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/text.h"

static void field_begin(struct csv *csv)
{
    if (csv->follows)
        fputc(',', csv->out);
    csv->follows = true;
}

/* Spreadsheets may skip white space before they decide. */
static bool is_formula(const char *text)
{
    char first = text[strspn(text, " \n")];

    return first && strchr("=+-@", first);
}

static const char *csv_escape(uint32_t code)
{
    return code == '"' ? "\"\"" : code == '\n' ? "\n" : NULL;
}

void csv_text(struct csv *csv, const char *text)
{
    field_begin(csv);
    if (!text)
        return;

    /* Semicolons part the fields in many locales. Quotes also tell "" from NULL. */
    bool quoted = !*text || strpbrk(text, ",;\"\n");

    if (quoted)
        fputc('"', csv->out);
    if (is_formula(text))
        fputc('\'', csv->out);
    text_print_escaped(csv->out, text, csv_escape);
    if (quoted)
        fputc('"', csv->out);
}

void csv_integer(struct csv *csv, int64_t value)
{
    field_begin(csv);
    fprintf(csv->out, "%" PRId64, value);
}

void csv_real(struct csv *csv, double value)
{
    field_begin(csv);
    if (isfinite(value))
        fprintf(csv->out, "%.15g", value);
}

void csv_end_row(struct csv *csv)
{
    fputc('\n', csv->out);
    csv->follows = false;
}
