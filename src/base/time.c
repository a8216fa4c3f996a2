#include "base/time.h"

#include <errno.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "base/array.h"

static int64_t clock_read(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return now.tv_sec * NS_PER_S + now.tv_nsec;
}

int64_t time_now_ns(void)
{
    return clock_read(CLOCK_MONOTONIC);
}

int64_t time_wall_ns(void)
{
    return clock_read(CLOCK_REALTIME);
}

void time_sleep(int64_t duration_ns)
{
    struct timespec left = {.tv_sec = duration_ns / NS_PER_S, .tv_nsec = duration_ns % NS_PER_S};

    while (nanosleep(&left, &left) && errno == EINTR)
        continue;
}

int duration_parse(const char *text, int64_t *duration_ns, struct error *err)
{
    /* The micro sign and the Greek letter look alike, and keyboards give either. */
    static const struct {
        const char *name;
        double ns;
    } units[] = {{"ns", 1},        {"nsec", 1},       {"us", 1e3},   {"usec", 1e3},
                 {"\u00b5s", 1e3}, {"\u03bcs", 1e3},  {"ms", 1e6},   {"msec", 1e6},
                 {"s", 1e9},       {"sec", 1e9},      {"secs", 1e9}, {"second", 1e9},
                 {"seconds", 1e9}, {"m", 60e9},       {"min", 60e9}, {"mins", 60e9},
                 {"minute", 60e9}, {"minutes", 60e9}, {"h", 3600e9}, {"hour", 3600e9},
                 {"hours", 3600e9}};
    const double limit_ns = 30 * 24 * 3600e9;
    char *unit;
    double number = strtod(text, &unit);

    for (size_t i = 0; unit != text && i < LENGTH(units); i++) {
        bool named = !strcasecmp(unit + (*unit == ' '), units[i].name) || (number == 0 && !*unit);

        if (named && number >= 0 && number * units[i].ns <= limit_ns) {
            *duration_ns = llround(number * units[i].ns);
            return 0;
        }
    }
    return error_set(err, STATUS_INPUT,
                     "'%s' is not a time from 0 to 30 days: write it with a unit, as in 50us, "
                     "1.5ms or 2s",
                     text);
}

static struct shown scaled_show(double value, double base, const char *const units[4])
{
    struct shown shown;
    int unit = 0;

    for (; unit < 3 && fabs(value) >= 999.5; unit++)
        value /= base;

    int decimals = !unit || fabs(value) >= 99.95 ? 0 : fabs(value) >= 9.995 ? 1 : 2;

    snprintf(shown.text, sizeof shown.text, "%.*f %s", decimals, value, units[unit]);
    return shown;
}

struct shown duration_show(int64_t duration_ns)
{
    return scaled_show((double)duration_ns, 1000, (const char *[]){"ns", "us", "ms", "s"});
}

struct shown size_show(int64_t size_bytes)
{
    return scaled_show((double)size_bytes, 1024, (const char *[]){"B", "KiB", "MiB", "GiB"});
}
