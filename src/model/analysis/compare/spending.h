/* How the hosts of several workers spend their steps. */
#pragma once

#include "model/analysis/compare/compare.h"

/* Fills SHARES, which add up to 1, from the time in which all workers of BREAKDOWN are in its
 * steps, or from each one's own if there is no such time. */
int spending_measure(double shares[SPENDINGS], const struct breakdown *breakdown,
                     struct error *err);
