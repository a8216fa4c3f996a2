/* The list of what a query can name. */
#include <string.h>

#include "base/memory.h"
#include "report/sql/results.h"
#include "trace/store/database.h"

enum {
    NAME_WIDTH = 18,
    LINE_WIDTH = 100,
};

static const char *kind_heading(const char *kind)
{
    if (!strcmp(kind, "table"))
        return "Tables, which any SQLite client has too";
    if (!strcmp(kind, "analysis"))
        return "\nAnalyses, worked out when a query names one";
    return "\nNamed queries: run one as `weir sql TRACE NAME`, or select from it";
}

/* Writes LIST in brackets under the summary, broken at its spaces. */
static void columns_print(FILE *out, const char *list)
{
    int used = fprintf(out, "%*s(", NAME_WIDTH, "");

    while (*list) {
        int size = (int)strcspn(list + 1, " ") + 1;

        if (used + size >= LINE_WIDTH)
            used = fprintf(out, "\n%*s", NAME_WIDTH, "") - 1;
        used += fprintf(out, "%.*s", size, list);
        list += size;
    }
    fputs(")\n", out);
}

static int entries_print(sqlite3_stmt *select, FILE *out, struct error *err)
{
    const char *heading = "";
    int state;

    while ((state = sqlite3_step(select)) == SQLITE_ROW) {
        const char *name = (const char *)sqlite3_column_text(select, 0);
        const char *kind = (const char *)sqlite3_column_text(select, 1);
        const char *summary = (const char *)sqlite3_column_text(select, 2);
        const char *columns = (const char *)sqlite3_column_text(select, 3);

        memory_check(!name || !kind || !summary || !columns);
        if (strcmp(heading, kind_heading(kind)) != 0) {
            heading = kind_heading(kind);
            fprintf(out, "%s:\n", heading);
        }
        fprintf(out, "  %-*s%s\n", NAME_WIDTH - 2, name, summary);
        if (strcmp(kind, "query") != 0)
            columns_print(out, columns);
    }
    return state == SQLITE_DONE ? 0 : database_fail(sqlite3_db_handle(select), err);
}

int catalog_print(sqlite3 *db, enum results_format format, FILE *out, struct error *err)
{
    sqlite3_stmt *select = database_prepare(db, "select * from catalog", err);
    int rc = -1;

    if (select && format == RESULTS_TABLE)
        rc = entries_print(select, out, err);
    else if (select)
        rc = results_print(select, format, out, err);
    sqlite3_finalize(select);
    return rc;
}
