/* The --delay option of the commands that run a program. */
#pragma once

#include <argp.h>

#include "record/protocol/rules.h"

#define LIVE_DELAY_HELP                                                                            \
    "Hold up each match in the running program; TIME@N or TIME@N-M for only the Nth to the Mth"

/* Large: keep it off the stack. A zeroed one is empty. */
struct live_delays {
    struct rules rules;
    const char *arguments[RULE_LIMIT]; /* of each rule */
};

/* Adds the rule that ARG means, or ends parsing. */
error_t live_delay_parse(struct argp_state *state, struct live_delays *delays, const char *arg);

/* Warns of each delay that the run never applied. Returns how many there were. */
uint32_t live_delays_report_unused(const struct live_delays *delays);
