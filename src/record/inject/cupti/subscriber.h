/* Subscribing to CUPTI as one of several, which CUPTI 13.3 and later allow. That leaves room for a
 * profiler that does the same.
 *
 * Each activity function then has a _v2 form that names the subscriber. The rest of the recorder,
 * and a profiler that shares its subscription, go on calling the older forms, through adapters. */
#pragma once

#include <cupti.h>
#include <stdbool.h>

/* Subscribes CALLBACK, and puts the adapters into `cupti`. False, with nothing changed, if this
 * CUPTI or driver does not allow several subscribers. */
bool subscriber_join(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc callback);

bool subscriber_has_joined(void);

/* The adapter that takes the place of the function NAME, or NULL if CUPTI's own serves. */
void *subscriber_adapter(const char *name);
