/* Order that a call's arguments make, beyond its stream and event: the context that it names, the
 * words of memory that a stream writes or waits for, and a launch's attributes. */
#pragma once

#include <cupti.h>

#include "record/inject/local.h"

/* Amends CALL, which has succeeded and is about to be written. Where one record cannot say it all,
 * it first writes parts: records of no length and with no correlation id. A part with CALL's start
 * comes before it. */
typedef void order_reader(struct local *local, struct spool_call *call,
                          const CUpti_CallbackData *data);

/* NULL for a function that makes no such order. */
order_reader *order_reader_of(const char *function);
