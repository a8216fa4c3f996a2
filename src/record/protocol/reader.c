#include "record/protocol/reader.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"

#define TERMINATE(text) ((text)[sizeof(text) - 1] = '\0')

static int is_spool(const struct dirent *entry)
{
    return text_ends(entry->d_name, SPOOL_SUFFIX);
}

/* False also for a spool whose process has not filled its header yet. */
static bool header_read(const char *path, struct spool_header *header)
{
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

    if (fd < 0)
        return false;

    bool whole = pread(fd, header, sizeof *header, 0) == sizeof *header;

    close(fd);
    TERMINATE(header->problem);
    TERMINATE(header->host);
    TERMINATE(header->host_unwatched);
    TERMINATE(header->program);
    TERMINATE(header->cupti_path);
    return whole && !memcmp(header->magic, SPOOL_MAGIC, sizeof header->magic);
}

static void spool_add(spool_array *spools, const char *folder, const char *name)
{
    struct spool_file spool = {.path = text_format("%s/%s", folder, name)};

    if (header_read(spool.path, &spool.header))
        array_push(spools, spool);
    else
        free(spool.path);
}

int spools_list(spool_array *spools, const char *folder, struct error *err)
{
    struct dirent **entries;
    int count = scandir(folder, &entries, is_spool, alphasort);

    if (count < 0)
        return error_system(err, errno, "cannot read %s", folder);
    for (int i = 0; i < count; i++) {
        spool_add(spools, folder, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    return 0;
}

void spools_free(spool_array *spools)
{
    array_each (spool, spools)
        free(spool->path);
    array_free(spools);
}

static bool record_is_sound(const struct spool_record *record, size_t room)
{
    static const struct {
        size_t size;
        bool has_text;
    } types[SPOOL_TYPES] = {
        [SPOOL_NAME] = {sizeof(struct spool_name), true},
        [SPOOL_DEVICE] = {sizeof(struct spool_device), true},
        [SPOOL_STREAM] = {sizeof(struct spool_stream), false},
        [SPOOL_GRAPH] = {sizeof(struct spool_graph), false},
        [SPOOL_NODE] = {sizeof(struct spool_node), false},
        [SPOOL_DEPENDENCY] = {sizeof(struct spool_dependency), false},
        [SPOOL_CLONE] = {sizeof(struct spool_clone), false},
        [SPOOL_CALL] = {sizeof(struct spool_call), false},
        [SPOOL_OP] = {sizeof(struct spool_op), false},
        [SPOOL_RANGE_BEGIN] = {sizeof(struct spool_range), true},
        [SPOOL_RANGE_END] = {sizeof(struct spool_range), false},
        [SPOOL_COLLECTIVE] = {sizeof(struct spool_collective), false},
        [SPOOL_OWN_CALL] = {sizeof(struct spool_own_call), false},
        [SPOOL_STEP] = {sizeof(struct spool_step), false},
        [SPOOL_FRAME] = {sizeof(struct spool_frame), false},
        [SPOOL_SAMPLE] = {sizeof(struct spool_sample), false},
        [SPOOL_NODE_STACK] = {sizeof(struct spool_node_stack), false},
    };

    if (room < sizeof *record || !record->type || record->type >= SPOOL_TYPES)
        return false;

    bool has_text = types[record->type].has_text;

    return record->size <= room && record->size % 8 == 0 &&
           record->size >= types[record->type].size + has_text &&
           !(has_text && ((const char *)record)[record->size - 1]);
}

/* Visits the records in the SIZE bytes that were read of CHUNK. */
static void chunk_visit(struct spool_file *spool, struct spool_chunk *chunk, size_t size,
                        spool_visitor *visit, void *context)
{
    size_t at = sizeof *chunk, end = at + chunk->used;

    TERMINATE(chunk->thread_name);
    while (at < end) {
        const struct spool_record *record = (const void *)((const char *)chunk + at);

        if (!record_is_sound(record, size - at)) {
            spool->damaged_chunks++;
            break;
        }
        visit(context, chunk, record);
        at += record->size;
    }
}

/* Moves *OFFSET to the next chunk of WINDOW. Returns 1, or 0 at the end, or -1 with errno set. */
static int chunk_find(int fd, off_t *offset, uint32_t window)
{
    struct spool_chunk chunk;
    ssize_t size;

    while ((size = pread(fd, &chunk, sizeof chunk, *offset += SPOOL_CHUNK_BYTES)) == sizeof chunk)
        if (chunk.window == window && chunk.used)
            return 1;
    return size < 0 ? -1 : 0;
}

int spool_visit(struct spool_file *spool, uint32_t window, spool_visitor *visit, void *context,
                struct error *err)
{
    int fd = open(spool->path, O_RDONLY | O_CLOEXEC), found = 0;

    if (fd < 0)
        return error_system(err, errno, "cannot read %s", spool->path);

    struct spool_chunk *chunk = zeroed_new(1, SPOOL_CHUNK_BYTES);
    int rc = 0;

    spool->damaged_chunks = 0;
    for (off_t offset = 0; !rc && (found = chunk_find(fd, &offset, window)) > 0;) {
        ssize_t size = pread(fd, chunk, SPOOL_CHUNK_BYTES, offset);

        if (size < (ssize_t)sizeof *chunk)
            rc = error_system(err, size < 0 ? errno : EIO, "cannot read %s", spool->path);
        else
            chunk_visit(spool, chunk, size, visit, context);
    }
    if (found < 0)
        rc = error_system(err, errno, "cannot read %s", spool->path);
    free(chunk);
    close(fd);
    return rc;
}

uint32_t spool_window_before(const struct spool_file *spool, uint32_t window)
{
    int fd = open(spool->path, O_RDONLY | O_CLOEXEC);
    struct spool_chunk chunk;
    uint32_t latest = 0;

    if (fd < 0)
        return 0;
    for (off_t at = SPOOL_CHUNK_BYTES; pread(fd, &chunk, sizeof chunk, at) == sizeof chunk;
         at += SPOOL_CHUNK_BYTES)
        if (chunk.used && latest < chunk.window && chunk.window < window)
            latest = chunk.window;
    close(fd);
    return latest;
}

/* A hole reads as an empty chunk. */
void spool_discard(const struct spool_file *spool, uint32_t window)
{
    int fd = open(spool->path, O_RDWR | O_CLOEXEC);

    if (fd < 0)
        return;
    for (off_t offset = 0; chunk_find(fd, &offset, window) > 0;)
        if (fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, SPOOL_CHUNK_BYTES))
            break;
    close(fd);
}
