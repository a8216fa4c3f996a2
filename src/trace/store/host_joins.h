/* The SQLite form of host joins (trace/order.h). They follow from the calls and only SQL reads
 * them, so they are found when a trace is written, and never loaded. */
#pragma once

#include <sqlite3.h>

#include "trace/trace.h"

/* If TRACE has host joins, adds their tables to DB and runs host_joins_sql. */
int host_joins_write(sqlite3 *db, const struct trace *trace, struct error *err);

/* Replaces the view `edge` with one that also has the edges of the joins. */
extern const char host_joins_sql[];
