/* `sql:` terms, which run on a copy of the trace in memory. */
#include <time.h>

#include "base/text.h"
#include "base/time.h"
#include "model/graph/select/terms.h"
#include "trace/store/database.h"
#include "trace/store/store.h"

enum {
    VALUE_LIMIT_BYTES = 1 << 16,
    INSTRUCTIONS_PER_CHECK = 2000,
};

/* Processor time, so that a busy machine refuses nothing that an idle one accepts. */
static int64_t thread_time_ns(void)
{
    struct timespec now = {0};

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * NS_PER_S + now.tv_nsec;
}

static int deadline_passed(void *deadline_ns)
{
    return thread_time_ns() > *(const int64_t *)deadline_ns;
}

static int reading_authorise(void *unused, int action, const char *first, const char *second,
                             const char *database, const char *view)
{
    (void)unused, (void)first, (void)second, (void)database, (void)view;
    return action == SQLITE_SELECT || action == SQLITE_READ || action == SQLITE_FUNCTION ||
                   action == SQLITE_RECURSIVE
               ? SQLITE_OK
               : SQLITE_DENY;
}

static sqlite3_stmt *query_prepare(sqlite3 *db, const char *condition, struct error *err)
{
    /* The line feed ends a comment in the condition. */
    char *sql = text_format("select id from op where (%s\n)", condition);
    sqlite3_stmt *query = NULL;
    const char *rest = "";

    if (sqlite3_set_authorizer(db, reading_authorise, NULL) ||
        sqlite3_prepare_v2(db, sql, -1, &query, &rest))
        database_fail(db, err);
    if (query && *rest) {
        error_set(err, STATUS_INPUT, "it is not one expression");
        sqlite3_finalize(query);
        query = NULL;
    }
    free(sql);
    return query;
}

static int query_run(bool *matched, const struct trace *trace, sqlite3 *db, const char *condition,
                     struct error *err)
{
    int64_t rows = (int64_t)trace->ops.count + trace->calls.count;
    int64_t allowed_ns = 2 * NS_PER_S + rows * 50 * NS_PER_US;
    int64_t deadline_ns = thread_time_ns() + allowed_ns;
    sqlite3_stmt *query = query_prepare(db, condition, err);
    int code;

    if (!query)
        return -1;
    sqlite3_limit(db, SQLITE_LIMIT_LENGTH, VALUE_LIMIT_BYTES);
    sqlite3_progress_handler(db, INSTRUCTIONS_PER_CHECK, deadline_passed, &deadline_ns);
    while ((code = sqlite3_step(query)) == SQLITE_ROW) {
        int64_t op = sqlite3_column_int64(query, 0);

        if (op >= 0 && op < trace->ops.count)
            matched[op] = true;
    }
    if (code == SQLITE_INTERRUPT)
        error_set(err, STATUS_INPUT, "it was stopped after %s; write a simpler condition",
                  duration_show(allowed_ns).text);
    else if (code != SQLITE_DONE)
        database_fail(db, err);
    sqlite3_progress_handler(db, 0, NULL, NULL);
    sqlite3_finalize(query);
    return code == SQLITE_DONE ? 0 : -1;
}

int condition_match(bool *matched, const struct trace *trace, const char *condition,
                    struct error *err)
{
    sqlite3 *db = NULL;
    int rc = sqlite3_open_v2(":memory:", &db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL)
                 ? database_fail(db, err)
                 : trace_write(trace, db, err);

    if (!rc)
        rc = query_run(matched, trace, db, condition, err);
    sqlite3_close(db);
    if (rc)
        error_prefix(err, "'sql:%.500s'", condition);
    return rc;
}
