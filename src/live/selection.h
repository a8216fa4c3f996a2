/* Selectors as conditions that a running program's calls can be matched against. */
#pragma once

#include "record/protocol/rules.h"

/* Makes the last of RULES hold for what SELECTOR names: calls, or else ops. */
int rules_select(struct rules *rules, const char *selector, struct error *err);
