/* Reading a capture's blobs, a chunk at a time. A chunk reader serves one thread, and no forked
 * child. */
#pragma once

#include "trace/capture/capture.h"

struct chunk_reader;

/* CAPTURE must outlive the result, which the caller closes. */
struct chunk_reader *chunk_reader_open(const struct capture *capture, struct error *err);

/* Accepts NULL. */
void chunk_reader_close(struct chunk_reader *reader);

/* Reads CHUNK into BYTES, which has room for it. Fails if it is not what was stored. */
int chunk_read(struct chunk_reader *reader, uint32_t chunk, void *bytes, struct error *err);

/* Reads SIZE_BYTES of BLOB from OFFSET on, a multiple of CHUNK_BYTES, up to the end of a piece. */
int blob_read(struct chunk_reader *reader, uint32_t blob, int64_t offset, int64_t size_bytes,
              void *bytes, struct error *err);

/* A chunk reader for each core, to read many chunks at once. */
struct chunk_reader_pool;

/* As chunk_reader_open(). It serves one thread at a time. */
struct chunk_reader_pool *chunk_reader_pool_open(const struct capture *capture, struct error *err);
void chunk_reader_pool_close(struct chunk_reader_pool *pool);

/* One of its chunk readers, for use between runs. */
struct chunk_reader *chunk_reader_pool_first(const struct chunk_reader_pool *pool);

/* SCRATCH has room for a chunk. It and READER are the job's own while it runs. */
typedef int chunk_reader_job(void *context, size_t index, struct chunk_reader *reader,
                             void *scratch, struct error *err);

/* Calls JOB for each index below COUNT, on all cores. */
int chunk_reader_pool_run(struct chunk_reader_pool *pool, chunk_reader_job *job, void *context,
                          size_t count, struct error *err);

/* Reads the code of all the capture's modules, each with a zero after it. The caller frees the
 * result with module_images_free(). */
char **module_images_read(struct chunk_reader_pool *pool, struct error *err);

/* Accepts NULL. */
void module_images_free(char **images);

/* Tells that CHUNK will not be read again, so that a scratch file can give its room back. */
void chunk_reader_discard(struct chunk_reader *reader, uint32_t chunk);
