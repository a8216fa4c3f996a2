/* Suggests the option that a mistyped one may stand for, which argp does not. */
#pragma once

#include <argp.h>

#include "base/error.h"

/* Fails if the first long option in ARGV that ARGP lacks is like one that it has. All other
 * mistakes are left to argp. Under ARGP_IN_ORDER in FLAGS, the first plain argument begins another
 * program's command line. */
int typo_check(const struct argp *argp, char *const *argv, unsigned flags, struct error *err);
