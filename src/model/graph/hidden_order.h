/* Order that a program has and its trace lacks: host functions, waits for memory values, and the
 * like. */
#pragma once

#include "trace/trace.h"

/* Whether CALL may order work in such a way. */
bool call_hides_order(const struct trace *trace, const struct call *call);

/* Whether the recorder has counted any such call or graph node. */
bool trace_hides_order(const struct trace *trace);
