/* The SQLite exports of Nsight Systems. */
#pragma once

#include "base/progress.h"
#include "trace/import/builder.h"

/* Reads the database at PATH into a started BUILDER, or refuses it by the name of its format.
 * Copies only the strings that ops, calls, ranges and their threads refer to. Errors do not name
 * the file.
 */
int nsys_read(struct import_builder *builder, const char *path, struct progress *progress);
