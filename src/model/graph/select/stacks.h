/* The terms at:, func: and operator:, which ask what is in a stack. */
#pragma once

#include "model/graph/pause_reading.h"
#include "model/graph/select/terms.h"

static inline bool term_is_of_stacks(enum term_kind kind)
{
    return kind == TERM_AT || kind == TERM_FUNC || kind == TERM_OPERATOR;
}

/* Of STACKS, one for each frame of TRACE, clears those with no frame that TERM matches. Returns
 * whether it matches any. */
bool stacks_filter(bool *stacks, const struct trace *trace, const struct term *term);

/* Lowers each call's place in SHARES to the share of its gap that is spent in STACKS. */
void gap_shares_in_stacks(float *shares, const struct trace *trace, const bool *stacks,
                          enum pause_reading reading);

/* For each call, whether it is one of the LAUNCHES in STACKS at which its worker enters them: it
 * comes to their first line, from another line or from outside. The caller frees the result. */
bool *entries_find(const struct trace *trace, const bool *launches, const bool *stacks);

/* The name of FRAME that a term of KIND looks at; 0 if it looks at none. */
uint32_t frame_term_name(const struct stack_frame *frame, enum term_kind kind);
