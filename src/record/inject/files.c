#include "record/inject/files.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "record/protocol/control.h"

/* Read once, as the program may change its environment. */
static char folder[PATH_MAX];

static void folder_find(void)
{
    snprintf(folder, sizeof folder, "%s", getenv(ENV_SPOOL) ?: "");
}

void folder_file_path(char path[PATH_MAX], const char *format, ...)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    char name[NAME_MAX];
    va_list args;

    pthread_once(&once, folder_find);
    va_start(args, format);
    vsnprintf(name, sizeof name, format, args);
    va_end(args);
    if (!*folder || snprintf(path, PATH_MAX, "%s/%s", folder, name) >= PATH_MAX)
        *path = '\0';
}

void *folder_file_map(const char *name, size_t size)
{
    char path[PATH_MAX];

    folder_file_path(path, "%s", name);

    int fd = open(path, O_RDWR | O_CLOEXEC);

    if (fd < 0)
        return NULL;

    void *mapped = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    close(fd);
    return mapped == MAP_FAILED ? NULL : mapped;
}
