/* The recorded process's side of the spool folder. Keep no descriptor of its files: a program may
 * close them all, and reuse their numbers. */
#pragma once

#include <limits.h>
#include <stddef.h>

/* The path of the file that FORMAT names; "" outside `weir record`. */
void folder_file_path(char path[PATH_MAX], const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Maps the first SIZE bytes of the launcher's file NAME, shared; NULL if there is none. */
void *folder_file_map(const char *name, size_t size);
