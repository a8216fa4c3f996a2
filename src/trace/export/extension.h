/* What an export holds under the key "weir": the stored rows, with their stored column names.
 *
 * At the top, before the events: the format's version, the shift of the times, all names, and each
 * table but for ranges, calls, ops and edges. Each row of those is in the arguments of its event,
 * with its id and without what the event says itself: name, start and duration.
 *
 * A row leaves out its NULLs, and its zeros in columns that cannot be NULL. */
#pragma once

#include "base/json.h"
#include "trace/store/schema.h"

#define EXTENSION_KEY "weir"
/* The first key of one rank's export, which has no extension. */
#define RANK_EXPORT_KEY "weir_rank"

/* The tables whose rows are events. */
enum event_table {
    EVENTS_ANNOTATION,
    EVENTS_CALL,
    EVENTS_OP,
    EVENTS_EDGE,
    EVENT_TABLES
};

const struct stored_table *extension_table(enum event_table which);

/* Writes the member at the top. The events' times are the trace's plus SHIFT_NS. */
void extension_write_head(struct json *json, const struct trace *trace, int64_t shift_ns);

/* Writes the member in an event's arguments, for row ID of TABLE. */
void extension_write_row(struct json *json, const struct trace *trace,
                         const struct stored_table *table, uint32_t id);
