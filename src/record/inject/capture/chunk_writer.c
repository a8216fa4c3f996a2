#include "record/inject/capture/chunk_writer.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/digest.h"
#include "base/number.h"
#include "record/inject/files.h"
#include "record/protocol/capture_request.h"
#include "record/protocol/limit.h"

enum {
    RESERVE_BYTES = 64 << 20 /* of the disk, which stays free for the timeline */
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct {
    char path[PATH_MAX];
    ARRAY(struct chunk) chunks;
    struct map by_digest;
    int64_t size_bytes;
    bool abandoned;
} writer;

static bool is_zeros(const char *bytes, size_t size)
{
    return !*bytes && !memcmp(bytes, bytes + 1, size - 1);
}

/* Sets errno if there is no room. */
static bool has_room(int fd, size_t size)
{
    struct statvfs disk;
    bool full =
        !fstatvfs(fd, &disk) && disk.f_blocks && disk.f_bavail * disk.f_frsize < RESERVE_BYTES;

    errno = ENOSPC; /* which is also why a write falls short */
    return !full && file_may_reach(writer.size_bytes + (int64_t)size);
}

static int chunk_write(const char *bytes, size_t size, struct error *err)
{
    if (!*writer.path)
        folder_file_path(writer.path, CHUNK_FILE_FORMAT, getpid());

    int fd = open(writer.path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    bool written = fd >= 0 && has_room(fd, size) &&
                   pwrite(fd, bytes, size, writer.size_bytes) == (ssize_t)size;

    if (!written)
        error_system(err, errno, "cannot write %s (--spool or TMPDIR names another folder)",
                     writer.path);
    if (fd >= 0)
        close(fd);
    return written ? 0 : -1;
}

static int chunk_add(const char *bytes, size_t size, uint32_t *chunk, struct error *err)
{
    struct digest digest = digest_of(bytes, size);
    int rc = 0;

    pthread_mutex_lock(&mutex);
    *chunk = map_get(&writer.by_digest, digest.high, digest.low);
    if (writer.abandoned) {
        rc = error_set(err, STATUS_INPUT, "an earlier capture failed");
    } else if (*chunk == NONE && !(rc = chunk_write(bytes, size, err))) {
        *chunk = writer.chunks.count;
        if (array_try_push(&writer.chunks,
                           (struct chunk){digest.low, writer.size_bytes, (uint32_t)size}) ||
            map_try_put(&writer.by_digest, digest.high, digest.low, *chunk))
            rc = error_memory(err);
        writer.size_bytes += (int64_t)size;
    }
    pthread_mutex_unlock(&mutex);
    return rc;
}

int chunk_writer_add(struct spooled_blob *contents, const void *bytes, size_t size,
                     struct error *err)
{
    for (size_t done = 0; done < size; done += CHUNK_BYTES) {
        const char *piece = (const char *)bytes + done;
        size_t piece_bytes = MIN(size - done, CHUNK_BYTES);
        uint32_t chunk = NONE;

        if (!is_zeros(piece, piece_bytes) && chunk_add(piece, piece_bytes, &chunk, err))
            return -1;
        if (array_try_push(&contents->chunks, chunk))
            return error_memory(err);
        contents->size_bytes += (int64_t)piece_bytes;
    }
    return 0;
}

int chunk_writer_export(const struct spooled_blob *contents, struct capture *capture,
                        struct map *known, uint32_t *blob)
{
    *blob = contents->size_bytes ? capture->blobs.count : NONE;
    if (*blob == NONE)
        return 0;

    bool failed =
        array_try_push(&capture->blobs, (struct blob){contents->size_bytes, capture->pieces.count});

    pthread_mutex_lock(&mutex);
    array_each (chunk, &contents->chunks) {
        if (!failed && *chunk != NONE && map_get(known, *chunk, 0) == NONE)
            failed = map_try_put(known, *chunk, 0, capture->chunks.count) ||
                     array_try_push(&capture->chunks, writer.chunks.items[*chunk]);
        failed =
            failed || array_try_push(&capture->pieces, (struct piece){map_get(known, *chunk, 0)});
    }
    pthread_mutex_unlock(&mutex);
    return failed ? -1 : 0;
}

void chunk_writer_abandon(void)
{
    pthread_mutex_lock(&mutex);
    writer.abandoned = true;
    if (*writer.path)
        unlink(writer.path);
    pthread_mutex_unlock(&mutex);
}
