#include "record/launcher/locate.h"

#include <glob.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/installation.h"
#include "record/protocol/control.h"

#define RECORDER_FILE "libweir-record.so"

int recorder_locate(char path[PATH_MAX], struct error *err)
{
    static const char *const names[] = {RECORDER_FILE, WEIR_LIBRARY_FOLDER "/" RECORDER_FILE, NULL};

    if (installation_find(names, path))
        return 0;
    return error_set(err, STATUS_MISSING,
                     RECORDER_FILE " is not beside this weir: recording needs one that was built "
                                   "with a CUDA toolkit");
}

/* Looks below the first SIZE bytes of ROOT. The newest version sorts last. */
static bool cupti_search(const char *root, size_t size, char path[PATH_MAX])
{
    char pattern[PATH_MAX];
    glob_t found;

    snprintf(pattern, sizeof pattern,
             "%.*s/{lib64,lib,extras/CUPTI/lib64,targets/*/lib,"
             "lib/python3*/*-packages/nvidia/{cuda_cupti,cu1?}/lib}/libcupti.so.1[23]",
             (int)size, root);

    bool any = !glob(pattern, GLOB_BRACE, NULL, &found) &&
               realpath(found.gl_pathv[found.gl_pathc - 1], path);

    globfree(&found);
    return any;
}

bool cupti_locate(char path[PATH_MAX])
{
    static const char *const wheels[] = {"nvidia/cu13/lib/libcupti.so.13",
                                         "nvidia/cuda_cupti/lib/libcupti.so.12", NULL};
    const char *named = getenv(ENV_CUPTI), *programs = getenv("PATH");
    const char *roots[] = {getenv("CUDA_HOME"), getenv("CUDA_PATH"), "/usr/local/cuda"};

    if (named) {
        snprintf(path, PATH_MAX, "%s", named);
        return true;
    }
    if (site_packages_find(wheels, path))
        return true;
    for (size_t i = 0; i < LENGTH(roots); i++)
        if (roots[i] && cupti_search(roots[i], strlen(roots[i]), path))
            return true;
    /* Toolkits and Python environments put their bin/ on the PATH. */
    while (programs && *programs) {
        size_t size = strcspn(programs, ":"), suffix = strlen("/bin");

        if (*programs == '/' && size > suffix &&
            !strncmp(programs + size - suffix, "/bin", suffix) &&
            cupti_search(programs, size - suffix, path))
            return true;
        programs += size + (programs[size] == ':');
    }
    return *CUDA_ROOT && cupti_search(CUDA_ROOT, strlen(CUDA_ROOT), path);
}

int recorder_check_alone(struct error *err)
{
    if (getenv("CUDA_INJECTION64_PATH"))
        return error_set(err, STATUS_INPUT,
                         "CUDA_INJECTION64_PATH is set, so another tool is recording already, and "
                         "CUPTI serves only one");
    return 0;
}
