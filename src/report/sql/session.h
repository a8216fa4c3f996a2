/* A trace opened for a user's SQL, which can read it and can write nothing anywhere. It has the
 * public views, the analyses, the named queries and `catalog`, which lists all of those. */
#pragma once

#include <sqlite3.h>

#include "model/analysis/critical_path/explanation.h"

struct sql_session {
    sqlite3 *db;
    bool wants_analyses; /* a prepared statement reads them, so session_explain() is due */
};

/* Each fills a zeroed SESSION, which must stay where it is and be closed either way. A stored trace
 * is read in place, through this program's views and never its own, which might not end. */
int session_open_stored(struct sql_session *session, const char *path, struct warnings *warnings,
                        struct error *err);
int session_open_trace(struct sql_session *session, const struct trace *trace, struct error *err);

/* Prepares QUERY: one statement that only reads, or the bare name of something in the catalog. An
 * error shows the place. The caller finalizes the result. */
sqlite3_stmt *session_prepare(struct sql_session *session, const char *query, struct error *err);

/* Fills the analyses, which are empty until then, from the EXPLANATION of the session's TRACE. */
int session_explain(struct sql_session *session, const struct trace *trace,
                    const struct explanation *explanation, struct error *err);

void session_close(struct sql_session *session);
