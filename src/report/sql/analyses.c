/* An explanation as the tables of analyses.sql. */
#include "report/sql/session.h"
#include "trace/store/database.h"

/* Stands for NULL, and is neither a time nor an index. */
#define ABSENT INT64_MIN

static int64_t optional(uint32_t index)
{
    return index == NONE ? ABSENT : index;
}

/* Each table starts with an id and a word. COUNT NUMBERS fill the rest of the row. */
static int row_insert(sqlite3_stmt *insert, uint32_t id, const char *word, const int64_t *numbers,
                      int count, struct error *err)
{
    int rc =
        sqlite3_bind_int64(insert, 1, id) || sqlite3_bind_text(insert, 2, word, -1, SQLITE_STATIC);

    for (int i = 0; !rc && i < count; i++)
        rc = numbers[i] == ABSENT ? sqlite3_bind_null(insert, 3 + i)
                                  : sqlite3_bind_int64(insert, 3 + i, numbers[i]);
    if (rc || sqlite3_step(insert) != SQLITE_DONE)
        return database_fail(sqlite3_db_handle(insert), err);
    sqlite3_reset(insert);
    return 0;
}

static int waits_insert(sqlite3 *db, const struct op_reason *reasons, uint32_t count,
                        struct error *err)
{
    sqlite3_stmt *insert =
        database_prepare(db, "insert into found_op_wait values (?,?,?,?,?)", err);
    int rc = insert ? 0 : -1;

    for (uint32_t id = 0; !rc && id < count; id++) {
        const struct op_reason *why = &reasons[id];
        const int64_t numbers[] = {optional(why->blocker), why->wait_ns, why->slack_ns};

        rc = row_insert(insert, id, cause_names[why->cause], numbers, LENGTH(numbers), err);
    }
    sqlite3_finalize(insert);
    return rc;
}

static int path_insert(sqlite3 *db, const struct explanation *explanation, struct error *err)
{
    sqlite3_stmt *insert =
        database_prepare(db, "insert into found_critical_path values (?,?,?,?,?,?,?)", err);
    int rc = insert ? 0 : -1;

    for (uint32_t id = 0; !rc && id < explanation->path.count; id++) {
        const struct path_segment *part = &explanation->path.items[id];
        const int64_t numbers[] = {part->start_ns, part->end_ns, part->end_ns - part->start_ns,
                                   optional(part->op), optional(part->call)};

        rc = row_insert(insert, id, segment_kind_names[part->kind], numbers, LENGTH(numbers), err);
    }
    sqlite3_finalize(insert);
    return rc;
}

static int idle_insert(sqlite3 *db, const struct explanation *explanation, struct error *err)
{
    sqlite3_stmt *insert =
        database_prepare(db, "insert into found_idle values (?,?,?,?,?,?,?)", err);
    int rc = insert ? 0 : -1;

    for (uint32_t id = 0; !rc && id < explanation->idle.count; id++) {
        const struct idle *idle = &explanation->idle.items[id];
        const int64_t numbers[] = {idle->start_ns, idle->end_ns, idle->end_ns - idle->start_ns,
                                   optional(idle->op), idle->gpu};

        rc = row_insert(insert, id, cause_names[idle->cause], numbers, LENGTH(numbers), err);
    }
    sqlite3_finalize(insert);
    return rc;
}

int session_explain(struct sql_session *session, const struct trace *trace,
                    const struct explanation *explanation, struct error *err)
{
    sqlite3 *db = session->db;

    if (database_run(db, "begin", err) ||
        waits_insert(db, explanation->ops, trace->ops.count, err) ||
        path_insert(db, explanation, err) || idle_insert(db, explanation, err))
        return -1;
    return database_run(db, "commit", err);
}
