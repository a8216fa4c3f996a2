/* Opening a trace for SQL, and the limits on that SQL. */
#include "report/sql/session.h"

#include <string.h>

#include "base/embed.h"
#include "base/number.h"
#include "base/text.h"
#include "report/format/shorten.h"
#include "trace/capture/store.h"
#include "trace/store/database.h"
#include "trace/store/host_joins.h"
#include "trace/store/schema.h"
#include "trace/store/store.h"

extern const char session_analyses_sql[], session_queries_sql[];
EMBED(session_analyses_sql, "report/sql/analyses.sql");
EMBED(session_queries_sql, "report/sql/queries.sql");

/* The scripts ran in order, and only that of the analyses made tables. Each view starts with a
 * comment that sums it up. */
static const char catalog_sql[] =
    "create temp view catalog as select name,"
    " case when 'found_' || name in (select name from sqlite_temp_master) then 'analysis'"
    "  when rowid > (select max(rowid) from sqlite_temp_master where type = 'table') then 'query'"
    "  else 'table' end as kind,"
    " substr(sql, instr(sql, '-- ') + 3, instr(sql, char(10)) - instr(sql, '-- ') - 3) as summary,"
    " (select group_concat(name, ', ') from pragma_table_info(m.name)) as columns "
    "from sqlite_temp_master m where type = 'view' and name != 'catalog'"
    " and name not like 'stored%' order by rowid";

static bool is_listed(const char *word, const char *const *list)
{
    while (*list && sqlite3_stricmp(word, *list))
        list++;
    return *list;
}

/* Statements that write are refused once prepared. Attachments and pragmas get by that test. */
static int action_authorize(void *context, int action, const char *subject, const char *detail,
                            const char *database, const char *view)
{
    static const char *const pragmas[] = {
        "table_info", "table_xinfo", "table_list",    "index_info",      "index_xinfo",
        "index_list", "quick_check", "function_list", "integrity_check", NULL};
    static const char *const numbers[] = {"application_id", "user_version", "page_count",
                                          "page_size", NULL};
    struct sql_session *session = context;

    (void)database, (void)view;
    if (action == SQLITE_READ && subject && text_starts(subject, "found_"))
        session->wants_analyses = true;
    if (action == SQLITE_PRAGMA)
        return is_listed(subject, pragmas) || (!detail && is_listed(subject, numbers))
                   ? SQLITE_OK
                   : SQLITE_DENY;
    return action == SQLITE_ATTACH ? SQLITE_DENY : SQLITE_OK;
}

/* The names of the trace's ops and their short forms, read when first needed. */
struct op_names {
    struct names names;
    struct short_name *shorts; /* that of name i is at i - 1 */
};

static int op_names_read(struct op_names *ops, sqlite3 *db)
{
    sqlite3_stmt *select;
    int state = sqlite3_prepare_v2(
        db, "select text from stored_name where id in (select name from stored_op) order by id", -1,
        &select, NULL);

    if (state)
        return state;
    while ((state = sqlite3_step(select)) == SQLITE_ROW)
        names_add(&ops->names, (const char *)sqlite3_column_text(select, 0) ?: "");
    sqlite3_finalize(select);
    if (state != SQLITE_DONE)
        return state;
    ops->shorts = names_shorten((const char *const *)ops->names.texts.items, ops->names.texts.count,
                                SHORT_NAME_WIDTH, name_shorten);
    return SQLITE_OK;
}

static void op_names_free(void *context)
{
    struct op_names *ops = context;

    names_free(&ops->names);
    free(ops->shorts);
    free(ops);
}

/* short_name(name), which is distinct among the trace's ops. */
static void short_name_call(sqlite3_context *context, int count, sqlite3_value **arguments)
{
    struct op_names *ops = sqlite3_user_data(context);
    const char *name = (const char *)sqlite3_value_text(arguments[0]);
    int state = ops->shorts ? SQLITE_OK : op_names_read(ops, sqlite3_context_db_handle(context));

    (void)count;
    if (!ops->shorts) {
        sqlite3_result_error_code(context, state);
    } else if (name) {
        uint32_t known = *name ? names_find(&ops->names, name) : NONE;
        struct short_name shown =
            known == NONE ? name_shorten(name, SHORT_NAME_WIDTH) : ops->shorts[known - 1];

        sqlite3_result_text(context, shown.text, -1, SQLITE_TRANSIENT);
    }
}

/* short_name(name, width) */
static void short_name_width_call(sqlite3_context *context, int count, sqlite3_value **arguments)
{
    const char *name = (const char *)sqlite3_value_text(arguments[0]);
    int width = sqlite3_value_int(arguments[1]);

    (void)count;
    if (name)
        sqlite3_result_text(context, name_shorten(name, MAX(width, 8)).text, -1, SQLITE_TRANSIENT);
}

/* Runs SCRIPT with each of its views made temporary: those hide the file's own. */
static int views_create(sqlite3 *db, const char *script, struct error *err)
{
    static const char lasting[] = "\ncreate view ";
    sqlite3_str *sql = sqlite3_str_new(db);

    for (const char *next; (next = strstr(script, lasting)); script = next + strlen(lasting))
        sqlite3_str_appendf(sql, "%.*s\ncreate temp view ", (int)(next - script), script);
    sqlite3_str_appendall(sql, script);

    char *text = memory_need(sqlite3_str_finish(sql));
    int rc = database_run(db, text, err);

    sqlite3_free(text);
    return rc;
}

static int session_furnish(struct sql_session *session, struct error *err)
{
    static const char *modules[] = {"json_each", "json_tree", "dbstat", NULL};
    const int pure = SQLITE_UTF8 | SQLITE_DETERMINISTIC;
    sqlite3 *db = session->db;

    sqlite3_limit(db, SQLITE_LIMIT_ATTACHED, 0);
    if (sqlite3_db_config(db, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL) ||
        sqlite3_db_config(db, SQLITE_DBCONFIG_ENABLE_LOAD_EXTENSION, 0, NULL) ||
        sqlite3_db_config(db, SQLITE_DBCONFIG_ENABLE_FTS3_TOKENIZER, 0, NULL) ||
        sqlite3_drop_modules(db, modules) ||
        sqlite3_create_function_v2(db, "short_name", 1, pure,
                                   zeroed_new(1, sizeof(struct op_names)), short_name_call, NULL,
                                   NULL, op_names_free) ||
        sqlite3_create_function(db, "short_name", 2, pure, NULL, short_name_width_call, NULL, NULL))
        return database_fail(db, err);
    if (database_run(db, "pragma cache_size = -65536", err) ||
        views_create(db, schema_views_sql, err) ||
        (database_has_table(db, "stored_host_join") && views_create(db, host_joins_sql, err)) ||
        (database_has_table(db, "stored_deed") &&
         (capture_complete(db, err) || views_create(db, capture_views_sql, err))) ||
        (database_has_table(db, "stored_touch") && views_create(db, footprint_views_sql, err)) ||
        database_run(db, session_analyses_sql, err) || database_run(db, session_queries_sql, err) ||
        database_run(db, catalog_sql, err))
        return -1;
    return sqlite3_set_authorizer(db, action_authorize, session) ? database_fail(db, err) : 0;
}

static int cut_warn(sqlite3 *db, const char *path, struct warnings *warnings, struct error *err)
{
    sqlite3_stmt *select =
        database_prepare(db, "select value from meta where key = '" META_CUT "'", err);
    int state = select ? sqlite3_step(select) : SQLITE_ERROR;
    const unsigned char *why = state == SQLITE_ROW ? sqlite3_column_text(select, 0) : NULL;
    int rc = state == SQLITE_ROW || state == SQLITE_DONE ? 0 : database_fail(db, err);

    if (why)
        warnings_add(warnings, "%s was cut short: %s", path, why);
    sqlite3_finalize(select);
    return rc;
}

int session_open_stored(struct sql_session *session, const char *path, struct warnings *warnings,
                        struct error *err)
{
    session->db = trace_open_database(path, err);
    if (!session->db)
        return -1;
    if (session_furnish(session, err) || cut_warn(session->db, path, warnings, err)) {
        error_prefix(err, "%s", path);
        return -1;
    }
    return 0;
}

int session_open_trace(struct sql_session *session, const struct trace *trace, struct error *err)
{
    if (sqlite3_open_v2(":memory:", &session->db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX,
                        NULL))
        return database_fail(session->db, err);
    return trace_write(trace, session->db, err) ? -1 : session_furnish(session, err);
}

void session_close(struct sql_session *session)
{
    sqlite3_close(session->db);
    session->db = NULL;
}
