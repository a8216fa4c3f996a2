/* What the order of event ids says about the records. */
#pragma once

#include "trace/import/infer/bind.h"

/* Fills the binder's `single_use` and `all_records`, and the `place` of their actions. */
void event_ids_order(struct wait_binder *binder);

bool event_is_single_use(const struct wait_binder *binder, int64_t event);

/* The actions between which the record of the action WAIT should lie, given those of the events
 * before its own that are bound by now. Both NONE where the ids say nothing. */
struct record_range event_ids_range(const struct wait_binder *binder, uint32_t wait);

/* Where one stream waits for several events in a row, assigns their records in the order of their
 * ids. No edge depends on that. */
void event_ids_assign_rows(struct wait_binder *binder);
