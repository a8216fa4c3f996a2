#include "record/inject/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/names.h"
#include "base/number.h"
#include "record/inject/files.h"
#include "record/protocol/limit.h"
#include "trace/trace.h"

struct spool_header *spool;
struct control *control;

static char spool_path[PATH_MAX], control_path[PATH_MAX];
static _Atomic int64_t spool_bytes;

/* A thread takes a slot's fresh chunk, and leaves its full one there. */
static struct {
    struct spool_chunk *_Atomic fresh, *_Atomic full;
} slots[4];

static pthread_mutex_t definitions_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct writer definitions;
static struct names defined_names;

/* Maps the spool's next chunk. Its room on the disk is taken first, as writing to a mapped page
 * that has none kills the process. */
static void *chunk_map(void)
{
    int64_t offset = atomic_fetch_add(&spool_bytes, SPOOL_CHUNK_BYTES);

    if (!file_may_reach(offset + SPOOL_CHUNK_BYTES))
        return NULL;

    int fd = open(spool_path, O_RDWR | O_CLOEXEC), failure;
    void *chunk = MAP_FAILED;

    if (fd < 0)
        return NULL;
    while ((failure = posix_fallocate(fd, offset, SPOOL_CHUNK_BYTES)) == EINTR)
        continue;
    if (!failure) {
        chunk = mmap(NULL, SPOOL_CHUNK_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, offset);
        failure = errno;
    }
    close(fd);
    errno = failure;
    return chunk == MAP_FAILED ? NULL : chunk;
}

/* The first of VARIABLES that holds a number from 0, or ABSENT. */
static int32_t variable_read(const char *const *variables, int32_t absent)
{
    int64_t value;

    for (; *variables; variables++) {
        const char *text = getenv(*variables);

        if (text && integer_parse(text, 0, INT32_MAX, &value))
            return (int32_t)value;
    }
    return absent;
}

static void header_fill(struct spool_header *header)
{
    static const char *const rank[] = {"RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID",
                                       NULL};

    header->pid = getpid();
    header->rank = variable_read(rank, -1);
    header->queues = variable_read((const char *[]){ENV_QUEUES, NULL}, 0);
    header->until_ns = INT64_MAX;
    gethostname(header->host, sizeof header->host - 1);
    snprintf(header->program, sizeof header->program, "%s", program_invocation_short_name);
    atomic_thread_fence(memory_order_release);
    memcpy(header->magic, SPOOL_MAGIC, sizeof header->magic);
}

bool spool_open(void)
{
    struct control *shared = folder_file_map(CONTROL_FILE, sizeof *shared);

    if (!shared)
        return false;
    folder_file_path(control_path, CONTROL_FILE);
    folder_file_path(spool_path, "%010d-XXXXXX" SPOOL_SUFFIX, getpid());

    int fd = mkostemps(spool_path, strlen(SPOOL_SUFFIX), O_CLOEXEC);
    struct spool_header *header = fd < 0 || close(fd) ? NULL : chunk_map();

    if (!header) {
        shared->spool_errno = errno;
        return false;
    }
    header_fill(header);
    control = shared;
    spool = header;
    return true;
}

void spool_forget(void)
{
    spool = NULL;
    control = NULL;
}

bool spool_has_reader(void)
{
    int fd = open(control_path, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return errno != ENOENT;

    bool locked = flock(fd, LOCK_SH | LOCK_NB) != 0;

    close(fd);
    return locked;
}

void spool_fail(const char *format, ...)
{
    va_list args;

    if (atomic_exchange(&spool->problem_claimed, 1))
        return;
    va_start(args, format);
    vsnprintf(spool->problem, sizeof spool->problem, format, args);
    va_end(args);
}

static void chunk_unmap(struct spool_chunk *chunk)
{
    if (chunk)
        munmap(chunk, SPOOL_CHUNK_BYTES);
}

void writer_close(struct writer *writer)
{
    chunk_unmap(writer->chunk);
    writer->chunk = NULL;
}

void spool_prepare(void)
{
    for (size_t i = 0; i < LENGTH(slots); i++) {
        void *chunk = slots[i].fresh ? NULL : chunk_map();

        chunk_unmap(atomic_exchange(&slots[i].full, NULL));
        if (chunk)
            slots[i].fresh = memset(chunk, 0, SPOOL_CHUNK_BYTES);
    }
}

/* Only a thread's records may stand in the file in any order, as they are sorted by time. */
static struct spool_chunk *chunk_replace(struct writer *writer)
{
    for (size_t i = 0; writer->tid && i < LENGTH(slots); i++) {
        struct spool_chunk *fresh = atomic_exchange(&slots[i].fresh, NULL);

        if (fresh) {
            chunk_unmap(atomic_exchange(&slots[i].full, writer->chunk));
            return fresh;
        }
    }
    writer_close(writer);
    return chunk_map();
}

static bool writer_advance(struct writer *writer, uint32_t window)
{
    int saved_errno = errno;

    writer->chunk = chunk_replace(writer);
    if (writer->chunk) {
        writer->chunk->window = window;
        writer->chunk->tid = writer->tid;
        if (writer->tid)
            prctl(PR_GET_NAME, writer->chunk->thread_name);
    } else {
        spool_fail("cannot write %s: %m; --spool or TMPDIR names another folder", spool_path);
    }
    errno = saved_errno;
    return writer->chunk;
}

void writer_put(struct writer *writer, uint32_t window, const void *record, size_t size,
                const char *text)
{
    size_t text_size = text ? strnlen(text, SPOOL_TEXT_BYTES) : 0;
    size_t whole = (size + (text ? text_size + 1 : 0) + 7) & ~(size_t)7;
    struct spool_chunk *chunk = writer->chunk;

    if (!chunk || chunk->window != window ||
        sizeof *chunk + chunk->used + whole > SPOOL_CHUNK_BYTES) {
        if (spool_failed() || !writer_advance(writer, window))
            return;
        chunk = writer->chunk;
    }

    /* A new chunk is all zeros, which end the text. */
    uint32_t used = chunk->used;
    char *place = (char *)(chunk + 1) + used;

    memcpy(place, record, size);
    if (text)
        memcpy(place + size, text, text_size);
    ((struct spool_record *)place)->size = whole;
    atomic_store_explicit(&chunk->used, used + whole, memory_order_release);
}

struct writer *definitions_lock(void)
{
    pthread_mutex_lock(&definitions_mutex);
    return &definitions;
}

void definitions_unlock(void)
{
    pthread_mutex_unlock(&definitions_mutex);
}

uint32_t spool_name(const char *text)
{
    struct writer *writer = definitions_lock();
    uint32_t next = names_count(&defined_names), id = names_try_add(&defined_names, text);
    struct spool_name name = {.record.type = SPOOL_NAME, .id = id};

    if (id == next)
        writer_put(writer, SPOOL_ALWAYS, &name, sizeof name, text);
    definitions_unlock();
    return id == NONE ? 0 : id;
}
