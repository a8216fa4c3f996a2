#include "base/number.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

bool integer_parse(const char *text, int64_t low, int64_t high, int64_t *value)
{
    char *end;

    errno = 0;
    *value = strtoll(text, &end, 10);
    return end != text && !*end && !errno && *value >= low && *value <= high;
}

bool real_parse(const char *text, double low, double high, double *value)
{
    char *end;

    *value = strtod(text, &end);
    return end != text && !*end && *value >= low && *value <= high;
}

bool ratio_parse(const char *text, double low, double high, double *value)
{
    char *end;

    *value = strtod(text, &end);

    const char *unit = end + (*end == ' ');

    if (!strcmp(unit, "%"))
        *value /= 100;
    else if (*end && strcasecmp(unit, "x") != 0 && strcmp(unit, "×") != 0)
        return false;
    return end != text && *value >= low && *value <= high;
}
