#include "base/installation.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool relative_find(const char *folder, const char *const *names, char path[PATH_MAX])
{
    char program[PATH_MAX], candidate[PATH_MAX];

    if (!realpath("/proc/self/exe", program))
        return false;
    *strrchr(program, '/') = '\0';
    for (; *names; names++)
        if (snprintf(candidate, PATH_MAX, "%s/%s/%s", program, folder, *names) < PATH_MAX &&
            realpath(candidate, path))
            return true;
    return false;
}

bool installation_find(const char *const *names, char path[PATH_MAX])
{
    return relative_find(".", names, path);
}

/* The wheel's program is site-packages/weir/bin/weir. Two folders above any other weir there may be
 * /tmp, where anyone could put a library. */
bool site_packages_find(const char *const *names, char path[PATH_MAX])
{
    return installation_find((const char *[]){"../__init__.py", NULL}, path) &&
           relative_find("../..", names, path);
}
