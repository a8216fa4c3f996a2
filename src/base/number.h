/* Small arithmetic, and numbers from the command line. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* These macros evaluate their arguments more than once. */
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define CLAMP(x, low, high) MIN(MAX(x, low), high)

/* A / B rounded up, for A >= 0 and B > 0. */
#define DIVIDE_UP(a, b) ((a) / (b) + ((a) % (b) != 0))

/* -1, 0 or 1, for qsort(). */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

/* Each reads all of TEXT, and is false unless that is a number from LOW to HIGH. */
bool integer_parse(const char *text, int64_t low, int64_t high, int64_t *value);
bool real_parse(const char *text, double low, double high, double *value);

/* The same for a ratio, which may be written as 0.5, 0.5x or 50%. */
bool ratio_parse(const char *text, double low, double high, double *value);
