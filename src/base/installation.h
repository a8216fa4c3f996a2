/* Files that were installed with the running program, wherever that has been moved since. */
#pragma once

#include <limits.h>
#include <stdbool.h>

/* Each looks for the first of NAMES, a list that ends in NULL, and puts its real path in PATH. */

/* NAMES are relative to the program's folder. */
bool installation_find(const char *const *names, char path[PATH_MAX]);

/* NAMES are relative to the site-packages that has weir's wheel. False for any other weir. */
bool site_packages_find(const char *const *names, char path[PATH_MAX]);
