/* Finds the libraries that recording needs. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "base/error.h"

/* The library to inject: beside the program in a build folder, or in lib/weir once installed.
 * Fails with STATUS_MISSING. */
int recorder_locate(char path[PATH_MAX], struct error *err);

/* Fails if the environment names a library for the driver to inject already. */
int recorder_check_alone(struct error *err);

/* The CUPTI for programs that bring none: the one that WEIR_CUPTI names, else a CUDA toolkit's,
 * else a Python package's, else that of the toolkit that built weir. False if none was found,
 * though the loader may still know of one. */
bool cupti_locate(char path[PATH_MAX]);
