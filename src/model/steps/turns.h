/* Steps that are only the parts of a loop's turn. */
#pragma once

#include "trace/trace.h"

/* Joins the steps of each worker whose groups come in a fixed order, again and again, with none of
 * them making up most of it. TRACE's steps have their groups; afterwards their numbers and groups,
 * and the steps of calls and ops, are out of date. O(n). Returns -1 when out of memory. */
int steps_join_turns(struct trace *trace);
