/* How much workers on this host slow each other's code, as hyperthreads of one core do.
 *
 * That differs from hardly at all to nearly twice between hosts with the same GPU, and a recording
 * of one worker cannot show it. */
#pragma once

#include <stdint.h>

/* It is measured for 2, 4 and 8 workers. */
enum {
    CONTENTION_COUNTS = 3
};

/* What was not measured is 0. */
struct cpu_contention {
    int64_t cpus; /* that this process may use */
    /* The time that each of those workers takes, in percent of that of one alone. */
    int64_t percent[CONTENTION_COUNTS];
};

/* The names of its figures in a trace's `meta` and in a GPU profile. */
#define CONTENTION_CPUS_KEY "host_cpus"
#define CONTENTION_KEY(workers) "host_time_" #workers "_workers_percent"
extern const char *const cpu_contention_keys[CONTENTION_COUNTS];

/* Keeps up to eight CPUs busy for less than a tenth of a second. It measures no more workers than
 * there are CPUs. */
struct cpu_contention cpu_contention_measure(void);

/* Factors on the host time of each of some workers. */
struct slowdown {
    double likely, most; /* both 0 if CONTENTION does not say */
};

struct slowdown cpu_contention_slowdown(const struct cpu_contention *contention, uint32_t workers);
