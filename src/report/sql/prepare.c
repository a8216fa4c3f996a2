/* From a user's text to a statement, or to an error that shows the place. */
#include <ctype.h>
#include <string.h>

#include "base/number.h"
#include "base/text.h"
#include "report/sql/session.h"
#include "trace/store/database.h"

enum {
    CONTEXT_BYTES = 60, /* of the line, on each side of the place */
    NEAR_DISTANCE = 2,  /* edits between a name and one that is worth suggesting */
};

static bool is_word_byte(char byte)
{
    return isalnum((unsigned char)byte) || byte == '_';
}

/* The name that a MESSAGE such as "no such table: x" lacks, or NULL. */
static const char *missing_name(const char *message)
{
    const char *colon = text_starts(message, "no such ") ? strstr(message, ": ") : NULL;

    return colon ? colon + 2 : NULL;
}

static const char *word_find(const char *query, const char *word)
{
    for (const char *at = query; *word && (at = strcasestr(at, word)); at++)
        if ((at == query || !is_word_byte(at[-1])) && !is_word_byte(at[strlen(word)]))
            return at;
    return NULL;
}

/* Where in QUERY the latest error of DB lies, or NULL. SQLite knows that for some errors only. */
static const char *place_find(sqlite3 *db, const char *query)
{
    const char *message = sqlite3_errmsg(db), *name = missing_name(message);

#if SQLITE_VERSION_NUMBER >= 3038000
    int offset = sqlite3_error_offset(db);

    if (offset >= 0 && (size_t)offset < strlen(query))
        return query + offset;
#endif
    if (!strcmp(message, "incomplete input"))
        return query + strlen(query);
    return name ? word_find(query, name) : NULL;
}

/* Appends the line of QUERY that holds PLACE, and a caret under that. */
static void place_show(sqlite3_str *out, const char *query, const char *place)
{
    const char *start = place, *end = place + MIN(strcspn(place, "\r\n"), CONTEXT_BYTES);
    char line[2 * CONTEXT_BYTES + 16];
    int number = 1;

    while (start > query && start[-1] != '\n' && place - start < CONTEXT_BYTES)
        start--;
    while (start < place && (*start & 0xc0) == 0x80)
        start++;
    while (end > place && (*end & 0xc0) == 0x80)
        end--;
    for (const char *at = query; at < place; at++)
        number += *at == '\n';

    int before = snprintf(line, sizeof line, "%4d | ", number) + (int)(place - start);

    strncat(line, start, end - start);
    for (char *tab = line; (tab = strchr(tab, '\t'));)
        *tab = ' ';
    sqlite3_str_appendf(out, "\n%s\n", line);
    line[before] = '\0';
    sqlite3_str_appendchar(out, (int)text_width(line), ' ');
    sqlite3_str_appendall(out, "^");
}

/* Appends advice on a table or column that MESSAGE says is missing. */
static void advice_show(sqlite3_str *out, sqlite3 *db, const char *message)
{
    bool table = text_starts(message, "no such table: ");

    if (!table && !text_starts(message, "no such column: "))
        return;

    const char *name = missing_name(message), *dot = strrchr(name, '.');
    struct error ignored = {0}; /* the error stands without advice */
    sqlite3_stmt *names = database_prepare(
        db,
        table ? "select name from catalog"
              : "select c.name from catalog t, pragma_table_info(t.name) c where kind != 'query'",
        &ignored);
    size_t least = NEAR_DISTANCE + 1;
    char nearest[64] = "";

    while (names && sqlite3_step(names) == SQLITE_ROW) {
        const char *known = (const char *)sqlite3_column_text(names, 0);
        size_t distance = known ? text_distance(dot ? dot + 1 : name, known) : least;

        if (distance < least) {
            least = distance;
            snprintf(nearest, sizeof nearest, "%s", known);
        }
    }
    sqlite3_finalize(names);
    if (table && !sqlite3_stricmp(name, "footprint"))
        sqlite3_str_appendall(out, ": `weir footprints TRACE` adds it to a trace with a capture");
    else if (table && (!sqlite3_stricmp(name, "deed") || !sqlite3_stricmp(name, "region") ||
                       !sqlite3_stricmp(name, "host_access")))
        sqlite3_str_appendall(out, ": it is in traces from `weir record --capture`");
    /* At no distance, it is a column of another table. */
    else if (*nearest && least)
        sqlite3_str_appendf(out, ": did you mean '%s'?", nearest);
    else
        sqlite3_str_appendall(out, ": `weir sql TRACE` lists them");
}

/* Fills ERR with MESSAGE and the PLACE in QUERY, if that is not NULL. */
static void query_fail(sqlite3 *db, const char *query, const char *place, const char *message,
                       struct error *err)
{
    sqlite3_str *out = sqlite3_str_new(db);
    char kept[512]; /* the next statement overwrites SQLite's message */

    snprintf(kept, sizeof kept, "%s", message);
    sqlite3_str_appendall(out, kept);
    advice_show(out, db, kept);
    if (place)
        place_show(out, query, place);

    char *text = sqlite3_str_finish(out);

    error_set(err, STATUS_INPUT, "%s", text ? text : kept);
    sqlite3_free(text);
}

static const char read_only[] = "`weir sql` only reads: to change a trace, open a copy in sqlite3";

static void prepare_fail(sqlite3 *db, const char *query, struct error *err)
{
    const char *message = sqlite3_errmsg(db);

    if (sqlite3_errcode(db) == SQLITE_AUTH || text_starts(message, "cannot modify "))
        error_set(err, STATUS_INPUT, "%s", read_only);
    else if (text_starts(message, "access to view "))
        error_set(err, STATUS_INPUT, "%s: weir runs no view that a file brings", message);
    else if (sqlite3_errcode(db) == SQLITE_ERROR)
        query_fail(db, query, place_find(db, query), message, err);
    else
        database_fail(db, err);
}

/* Whether TEXT is only white space, comments and semicolons. */
static bool is_blank(sqlite3 *db, const char *text)
{
    sqlite3_stmt *statement = NULL;
    bool blank = !sqlite3_prepare_v2(db, text, -1, &statement, NULL) && !statement;

    sqlite3_finalize(statement);
    return blank;
}

static sqlite3_stmt *statement_prepare(sqlite3 *db, const char *query, struct error *err)
{
    sqlite3_stmt *statement = NULL;
    const char *rest;

    if (sqlite3_prepare_v2(db, query, -1, &statement, &rest))
        prepare_fail(db, query, err);
    else if (!statement)
        error_set(err, STATUS_INPUT, "the query is empty");
    else if (!sqlite3_stmt_readonly(statement) || !sqlite3_column_count(statement))
        error_set(err, STATUS_INPUT, "%s", read_only);
    else if (sqlite3_bind_parameter_count(statement))
        error_set(err, STATUS_INPUT, "the query has a parameter: write its value in its place");
    else if (!is_blank(db, rest))
        query_fail(db, query, rest + strspn(rest, " \t\r\n"), "give one statement at a time", err);
    else
        return statement;
    sqlite3_finalize(statement);
    return NULL;
}

sqlite3_stmt *session_prepare(struct sql_session *session, const char *query, struct error *err)
{
    size_t size = 0;

    while (is_word_byte(query[size]))
        size++;
    if (!size || query[size] || sqlite3_keyword_check(query, (int)size))
        return statement_prepare(session->db, query, err);

    char *select = text_format("select * from %s", query);
    sqlite3_stmt *statement = statement_prepare(session->db, select, err);

    free(select);
    return statement;
}
