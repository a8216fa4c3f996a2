/* Says what a file is that weir does not read, and what to do about it. Each function takes the
 * file's first SIZE > 0 bytes as HEAD. Errors do not name the file. */
#pragma once

#include <string.h>

#include "base/error.h"

#define head_starts(head, size, literal)                                                           \
    ((size) >= sizeof(literal) - 1 && !memcmp(head, literal, sizeof(literal) - 1))

/* Ends the refusal of any of ROCm's own formats. */
#define OF_ROCM "of ROCm, which weir does not read; profile with the PyTorch profiler"

/* Fails if the file is the output of a profiler that might be mistaken for a trace's JSON. */
int foreign_refuse(const char *path, const char *head, size_t size, struct error *err);

/* Fails, for a file that is neither JSON nor SQLite. */
int unknown_refuse(const char *path, const char *head, size_t size, struct error *err);
