/* Changing the priority of a stream that the program has made. */
#pragma once

#include <cupti.h>

#include "record/inject/matcher.h"

/* CALL is about to put an op that RULE matches on STREAM, whose number is ID. The stream keeps the
 * priority of the last such rule in the list. */
void priority_give(const CUpti_CallbackData *call, CUstream stream, int64_t id,
                   const struct rule *rule);
