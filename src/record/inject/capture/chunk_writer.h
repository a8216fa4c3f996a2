/* This process's file of chunks, in which zeros take no room and a repeat is stored once. Any
 * thread may add to it, also under the driver's locks. */
#pragma once

#include "trace/capture/capture.h"

/* A blob in the chunk file. A zeroed one is empty. */
struct spooled_blob {
    int64_t size_bytes;
    index_array chunks; /* NONE for zeros */
};

/* Appends SIZE bytes to CONTENTS, whose size must be a multiple of CHUNK_BYTES so far. */
int chunk_writer_add(struct spooled_blob *contents, const void *bytes, size_t size,
                     struct error *err);

/* Adds CONTENTS to CAPTURE as a blob, whose index goes to *BLOB; NONE for an empty one. KNOWN holds
 * the chunks that CAPTURE has. Returns -1 when out of memory. */
int chunk_writer_export(const struct spooled_blob *contents, struct capture *capture,
                        struct map *known, uint32_t *blob);

/* Gives the file's room back. All later additions fail. */
void chunk_writer_abandon(void);

static inline void spooled_blob_free(struct spooled_blob *contents)
{
    array_free(&contents->chunks);
    contents->size_bytes = 0;
}
