#include "trace/store/host_joins.h"

#include "base/embed.h"
#include "trace/order.h"
#include "trace/store/database.h"
#include "trace/store/tables.h"

/* clang-format off */
static const struct column awaited_op_columns[] = {
    STORED_FIELD(awaited_op, op, U32),
    STORED_FIELD(awaited_op, superseded, U32),
    STORED_FIELD(awaited_op, kind, U8),
};

static const struct column host_join_columns[] = {
    STORED_FIELD(host_join, op, U32),
    STORED_NAMED("first_awaited", host_join, first, U32),
    STORED_NAMED("end_awaited", host_join, end, U32),
};

static const struct stored_table tables[] = {
    STORED_TABLE(host_joins, awaited_op, awaited),
    STORED_TABLE(host_joins, host_join, joins),
    {0},
};
/* clang-format on */

static const char indexes_sql[] =
    "create index stored_awaited_op_by_op on stored_awaited_op (op);"
    "create index stored_host_join_by_op on stored_host_join (op);"
    "create index stored_host_join_by_end on stored_host_join (end_awaited);"
    "analyze stored_awaited_op; analyze stored_host_join";

EMBED(host_joins_sql, "trace/store/host_joins.sql");

int host_joins_write(sqlite3 *db, const struct trace *trace, struct error *err)
{
    struct host_joins joins = {0};

    host_joins_find(&joins, trace);

    bool failed = joins.joins.count &&
                  (tables_write(db, &joins, tables, err) || database_run(db, indexes_sql, err) ||
                   database_run(db, host_joins_sql, err));

    host_joins_free(&joins);
    return failed ? -1 : 0;
}
