/* What `weir export` wrote. Nothing needs guessing there, as its events carry their stored rows
 * (trace/export/extension.h). */
#pragma once

#include "trace/import/anomalies.h"
#include "trace/import/json/lexer.h"

/* Whether a LEXER that has just started is at an object whose first key is the extension's. */
bool exported_starts(const struct lexer *lexer);

/* Reads all of LEXER into a finished trace for the caller to free, and counts in ANOMALIES what was
 * missing or damaged. Errors do not name the file. */
struct trace *exported_read(struct lexer *lexer, struct anomaly_counts *anomalies);
