#include "trace/capture/chunk_reader.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>
#include <zstd.h>

#include "base/digest.h"
#include "base/number.h"
#include "base/parallel.h"
#include "trace/store/database.h"

enum {
    POOL_THREADS = 16
};

struct chunk_reader {
    const struct capture *capture;
    int fd;      /* of a spool, or -1 */
    sqlite3 *db; /* of a trace */
    Bytef packed[CHUNK_BYTES];
};

struct chunk_reader *chunk_reader_open(const struct capture *capture, struct error *err)
{
    struct chunk_reader *reader = zeroed_new(1, sizeof *reader);

    reader->capture = capture;
    reader->fd = -1;
    if (capture->home == CHUNKS_IN_TRACE)
        reader->db = database_open_untrusted(capture->path, false, err);
    else if ((reader->fd =
                  open(capture->path,
                       (capture->home == CHUNKS_IN_SCRATCH ? O_RDWR : O_RDONLY) | O_CLOEXEC)) < 0)
        error_system(err, errno, "cannot open it");
    if (reader->db || reader->fd >= 0)
        return reader;
    error_prefix(err, "%s", capture->path);
    free(reader);
    return NULL;
}

void chunk_reader_close(struct chunk_reader *reader)
{
    if (!reader)
        return;
    if (reader->fd >= 0)
        close(reader->fd);
    sqlite3_close(reader->db);
    free(reader);
}

/* Version 1 of the format used zlib, whose streams never start with zstd's magic number. */
static bool unpack(void *bytes, uLongf size_bytes, const Bytef *packed, size_t packed_bytes)
{
    uint32_t magic = 0;

    memcpy(&magic, packed, MIN(packed_bytes, sizeof magic));
    if (le32toh(magic) == ZSTD_MAGICNUMBER)
        return ZSTD_decompress(bytes, size_bytes, packed, packed_bytes) == size_bytes;
    return !uncompress(bytes, &size_bytes, packed, packed_bytes);
}

/* No blob stays open, as that would keep a lock on the file. */
static bool stored_read(struct chunk_reader *reader, uint32_t chunk, void *bytes, uLongf size_bytes)
{
    sqlite3_blob *blob = NULL;
    bool read =
        !sqlite3_blob_open(reader->db, "main", "stored_chunk_data", "data", chunk, 0, &blob);
    int stored = sqlite3_blob_bytes(blob);
    bool packed = (uLongf)stored < size_bytes;

    read = read && (uLongf)stored <= size_bytes &&
           !sqlite3_blob_read(blob, packed ? reader->packed : bytes, stored, 0);
    sqlite3_blob_close(blob);
    return read && (!packed || unpack(bytes, size_bytes, reader->packed, (size_t)stored));
}

int chunk_read(struct chunk_reader *reader, uint32_t chunk, void *bytes, struct error *err)
{
    const struct chunk *wanted = &reader->capture->chunks.items[chunk];
    size_t size = wanted->size_bytes;
    bool read = reader->db ? stored_read(reader, chunk, bytes, size)
                           : pread(reader->fd, bytes, size, wanted->offset) == (ssize_t)size;

    if (read && digest_of(bytes, size).low == wanted->hash)
        return 0;
    return error_set_kind(
        err, STATUS_INPUT, ERROR_CAPTURE,
        "the capture in %s is damaged: chunk %u is missing, or not what was stored",
        reader->capture->path, chunk);
}

int blob_read(struct chunk_reader *reader, uint32_t blob, int64_t offset, int64_t size_bytes,
              void *bytes, struct error *err)
{
    for (int64_t done = 0; done < size_bytes; done += CHUNK_BYTES) {
        uint32_t chunk = blob_chunk(reader->capture, blob, offset + done);

        if (chunk == NONE)
            memset((char *)bytes + done, 0, (size_t)MIN(size_bytes - done, CHUNK_BYTES));
        else if (chunk_read(reader, chunk, (char *)bytes + done, err))
            return -1;
    }
    return 0;
}

struct chunk_reader_pool {
    const struct capture *capture;
    struct chunk_reader *readers[POOL_THREADS]; /* each is opened by the first job to need it */
    char scratch[POOL_THREADS][CHUNK_BYTES];

    /* Of the run in progress. */
    chunk_reader_job *job;
    void *context;
    size_t count;
    _Atomic size_t next;
};

struct chunk_reader_pool *chunk_reader_pool_open(const struct capture *capture, struct error *err)
{
    struct chunk_reader_pool *pool = zeroed_new(1, sizeof *pool);

    pool->capture = capture;
    if ((pool->readers[0] = chunk_reader_open(capture, err)))
        return pool;
    free(pool);
    return NULL;
}

void chunk_reader_pool_close(struct chunk_reader_pool *pool)
{
    for (int i = 0; pool && i < POOL_THREADS; i++)
        chunk_reader_close(pool->readers[i]);
    free(pool);
}

struct chunk_reader *chunk_reader_pool_first(const struct chunk_reader_pool *pool)
{
    return pool->readers[0];
}

static int jobs_drain(void *context, size_t thread, struct error *err)
{
    struct chunk_reader_pool *pool = context;
    struct chunk_reader **reader = &pool->readers[thread];

    for (size_t index; (index = pool->next++) < pool->count;)
        if ((!*reader && !(*reader = chunk_reader_open(pool->capture, err))) ||
            pool->job(pool->context, index, *reader, pool->scratch[thread], err))
            return -1;
    return 0;
}

int chunk_reader_pool_run(struct chunk_reader_pool *pool, chunk_reader_job *job, void *context,
                          size_t count, struct error *err)
{
    pool->job = job;
    pool->context = context;
    pool->count = count;
    pool->next = 0;
    return parallel_run(jobs_drain, pool, MIN(count, POOL_THREADS), POOL_THREADS, err);
}

/* A chunk to read, and where to. */
struct chunk_target {
    char *bytes;
    uint32_t chunk;
};

static int target_read(void *targets, size_t index, struct chunk_reader *reader, void *scratch,
                       struct error *err)
{
    const struct chunk_target *target = (struct chunk_target *)targets + index;

    (void)scratch;
    return chunk_read(reader, target->chunk, target->bytes, err);
}

char **module_images_read(struct chunk_reader_pool *pool, struct error *err)
{
    const struct capture *capture = pool->capture;
    char **images = zeroed_new(capture->modules.count + 1, sizeof *images);
    ARRAY(struct chunk_target) targets = {0};
    bool failed = false;

    for (uint32_t i = 0; !failed && i < capture->modules.count; i++) {
        uint32_t code = capture->modules.items[i].code;
        int64_t size_bytes = capture->blobs.items[code].size_bytes;

        failed = !(images[i] = zeroed_try_new((size_t)size_bytes + 1, 1));
        for (int64_t at = 0; !failed && at < size_bytes; at += CHUNK_BYTES) {
            struct chunk_target target = {images[i] + at, blob_chunk(capture, code, at)};

            if (target.chunk != NONE)
                array_push(&targets, target);
        }
    }
    if (failed ? error_memory(err)
               : chunk_reader_pool_run(pool, target_read, targets.items, targets.count, err)) {
        module_images_free(images);
        images = NULL;
    }
    array_free(&targets);
    return images;
}

void module_images_free(char **images)
{
    for (char **image = images; image && *image; image++)
        free(*image);
    free(images);
}

void chunk_reader_discard(struct chunk_reader *reader, uint32_t chunk)
{
    const struct chunk *done = &reader->capture->chunks.items[chunk];

    /* A file system that cannot do this keeps the room a little longer. */
    if (reader->capture->home == CHUNKS_IN_SCRATCH)
        fallocate(reader->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, done->offset,
                  done->size_bytes);
}
