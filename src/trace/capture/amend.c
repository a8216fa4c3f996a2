#include "trace/capture/amend.h"

#include <signal.h>

#include "trace/capture/store.h"
#include "trace/store/database.h"
#include "trace/store/tables.h"

/* Two recordings do not agree on a captured op's start to the nanosecond. */
static int identity_check(const struct trace *trace, sqlite3 *db, struct error *err)
{
    sqlite3_stmt *select = database_prepare(
        db, "select start_ns from stored_op where id = (select op from stored_deed where id = 0)",
        err);
    const struct op *first = &trace->ops.items[trace->capture->captured_ops.items[0].op];
    bool same = select && sqlite3_step(select) == SQLITE_ROW &&
                sqlite3_column_int64(select, 0) == first->start_ns;

    sqlite3_finalize(select);
    return same ? 0 : error_set(err, STATUS_INPUT, "it has been replaced");
}

/* A file's edges are numbered in their order, so all are written anew. */
static int edges_add(const struct trace *trace, sqlite3 *db, struct error *err)
{
    if (database_run(db, "create temp table amended as select * from stored_edge", err))
        return -1;

    sqlite3_stmt *insert = insert_prepare(db, "temp.amended", 3, 1, err);
    int rc = insert ? 0 : -1;

    array_each (edge, &trace->edges)
        if (!rc && edge->kind == EDGE_DATA)
            rc = sqlite3_bind_int64(insert, 2, edge->src) ||
                         sqlite3_bind_int64(insert, 3, edge->dst) ||
                         sqlite3_bind_int(insert, 4, edge->kind)
                     ? database_fail(db, err)
                     : statement_run(db, insert, err);
    sqlite3_finalize(insert);
    if (rc)
        return -1;
    return database_run(db,
                        "delete from stored_edge;"
                        "insert into stored_edge (id, src, dst, kind)"
                        " select row_number() over (order by dst, src, kind) - 1, src, dst, kind"
                        " from temp.amended group by dst, src, kind",
                        err);
}

/* An interrupted commit leaves a journal that no read-only reader can undo. */
static int commit(sqlite3 *db, struct error *err)
{
    sigset_t all, old;

    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &old);

    int rc = database_run(db, "commit", err);

    sigprocmask(SIG_SETMASK, &old, NULL);
    return rc;
}

int capture_amend(const struct trace *trace, struct error *err)
{
    sqlite3 *db = database_open_to_amend(trace->capture->path, err);
    bool failed = !db || database_run(db, "begin immediate", err) || identity_check(trace, db, err);

    if (!failed && !database_has_table(db, "stored_touch"))
        failed = capture_write_footprints(trace->capture, db, err) || edges_add(trace, db, err) ||
                 commit(db, err);
    sqlite3_close(db);
    return failed ? -1 : 0;
}
