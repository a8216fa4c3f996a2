/* The bytes of a file or of standard input, with any gzip taken off: several layers of it, and
 * several members in each. Never seeks, so pipes will do. Errors do not name the file. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/progress.h"

struct byte_reader;

/* PATH is "-" for standard input. PROGRESS may be NULL. The caller closes the result. */
struct byte_reader *byte_reader_open(const char *path, struct progress *progress,
                                     struct error *err);

/* The first bytes, a few thousand if there are that many. Valid until the first read. */
const char *byte_reader_head(const struct byte_reader *input, size_t *size);

/* Returns the number of bytes read, which is below SIZE only at the end, or -1. */
ssize_t byte_reader_read(struct byte_reader *input, char *bytes, size_t size, struct error *err);

/* Whether the bytes are those of a regular file, as they lie at its path. */
bool byte_reader_is_plain_file(const struct byte_reader *input);

/* Whether the end came in the middle of a gzip member. */
bool byte_reader_is_cut(const struct byte_reader *input);

/* Accepts NULL. */
void byte_reader_close(struct byte_reader *input);
