#include "trace/import/byte_reader.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "base/array.h"
#include "base/number.h"
#include "trace/import/limits.h"

enum {
    BUFFER_BYTES = 64 << 10,
    GZIP_WINDOW_BITS = 16 + MAX_WBITS
};

/* Layer 0 is the file, and each further one inflates the one before. */
struct input_layer {
    unsigned char buffer[BUFFER_BYTES];
    size_t at, size; /* of what the buffer holds */
    int64_t produced_bytes;
    z_stream zip;
    bool in_member, ended;
};

struct byte_reader {
    struct progress *progress;
    int64_t file_bytes; /* 0 unless it is a regular file */
    int fd, top;
    bool standard, cut;
    struct input_layer layers[LIMIT_GZIP_LAYERS + 1];
};

static int layer_refill(struct byte_reader *input, int level, struct error *err);

static ssize_t file_read(struct byte_reader *input, unsigned char *bytes, size_t size,
                         struct error *err)
{
    ssize_t count;

    do
        count = read(input->fd, bytes, size);
    while (count < 0 && errno == EINTR);
    if (count < 0)
        return error_system(err, errno, "cannot read");
    progress_update(input->progress, input->layers[0].produced_bytes + count, input->file_bytes);
    input->layers[0].ended = !count;
    return count;
}

/* Inflates what the layer below has at hand, which may yield nothing. */
static ssize_t gzip_read(struct byte_reader *input, int level, unsigned char *bytes, size_t size,
                         struct error *err)
{
    struct input_layer *layer = &input->layers[level], *below = layer - 1;
    z_stream *zip = &layer->zip;

    if (below->at == below->size && layer_refill(input, level - 1, err))
        return -1;
    if (!layer->in_member) {
        /* Archivers pad with zeros. */
        while (below->at < below->size && !below->buffer[below->at])
            below->at++;
        layer->ended = !below->size;
        if (below->at == below->size)
            return 0;
        layer->in_member = true;
    }
    zip->next_in = below->buffer + below->at;
    zip->avail_in = below->size - below->at;
    zip->next_out = bytes;
    zip->avail_out = MIN(size, (size_t)LIMIT_EVENT_BYTES);

    int status = inflate(zip, Z_NO_FLUSH);

    below->at = below->size - zip->avail_in;
    if (status == Z_STREAM_END) {
        layer->in_member = false;
        status = inflateReset(zip);
    } else if (status == Z_BUF_ERROR) {
        input->cut = layer->ended = true;
        status = Z_OK;
    }
    memory_check(status == Z_MEM_ERROR);
    if (status != Z_OK)
        return error_set(err, STATUS_INPUT, "the gzip data is corrupt at byte %" PRId64 ": %s",
                         below->produced_bytes - zip->avail_in, zip->msg ? zip->msg : "no reason");
    return zip->next_out - bytes;
}

/* Makes SIZE new bytes, or all that are left. */
static ssize_t layer_produce(struct byte_reader *input, int level, unsigned char *bytes,
                             size_t size, struct error *err)
{
    struct input_layer *layer = &input->layers[level];
    size_t used = 0;

    while (used < size && !layer->ended) {
        ssize_t count = level ? gzip_read(input, level, bytes + used, size - used, err)
                              : file_read(input, bytes + used, size - used, err);

        if (count < 0)
            return -1;
        used += count;
        layer->produced_bytes += count;
        if (layer->produced_bytes - LIMIT_INFLATION_FREE_BYTES >
            LIMIT_INFLATION * input->layers[0].produced_bytes)
            return error_set(err, STATUS_INPUT,
                             "by byte %" PRId64 " the gzip data has inflated past the limit of %d "
                             "times; if it is a profile, unpack it first",
                             input->layers[0].produced_bytes, LIMIT_INFLATION);
    }
    return used;
}

static int layer_refill(struct byte_reader *input, int level, struct error *err)
{
    struct input_layer *layer = &input->layers[level];
    ssize_t count = layer_produce(input, level, layer->buffer, sizeof layer->buffer, err);

    layer->at = 0;
    layer->size = MAX(count, 0);
    return count < 0 ? -1 : 0;
}

static int layers_find(struct byte_reader *input, struct error *err)
{
    while (!layer_refill(input, input->top, err)) {
        const struct input_layer *layer = &input->layers[input->top];

        if (layer->size < 2 || layer->buffer[0] != 0x1f || layer->buffer[1] != 0x8b)
            return 0;
        if (input->top == LIMIT_GZIP_LAYERS)
            return error_set(err, STATUS_INPUT, "it has more than the limit of %d layers of gzip",
                             LIMIT_GZIP_LAYERS);
        memory_check(inflateInit2(&input->layers[++input->top].zip, GZIP_WINDOW_BITS) != Z_OK);
    }
    return -1;
}

struct byte_reader *byte_reader_open(const char *path, struct progress *progress, struct error *err)
{
    struct byte_reader *input = zeroed_new(1, sizeof *input);
    struct stat status;

    input->progress = progress;
    input->standard = !strcmp(path, "-");
    input->fd = input->standard ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
    if (input->fd < 0 || fstat(input->fd, &status)) {
        error_system(err, errno, "cannot open");
    } else {
        input->file_bytes = S_ISREG(status.st_mode) ? status.st_size : 0;
        if (!layers_find(input, err))
            return input;
    }
    byte_reader_close(input);
    return NULL;
}

const char *byte_reader_head(const struct byte_reader *input, size_t *size)
{
    *size = input->layers[input->top].size;
    return (const char *)input->layers[input->top].buffer;
}

ssize_t byte_reader_read(struct byte_reader *input, char *bytes, size_t size, struct error *err)
{
    struct input_layer *layer = &input->layers[input->top];
    size_t held = MIN(size, layer->size - layer->at);

    memcpy(bytes, layer->buffer + layer->at, held);
    layer->at += held;

    ssize_t count =
        layer_produce(input, input->top, (unsigned char *)bytes + held, size - held, err);

    return count < 0 ? -1 : (ssize_t)held + count;
}

bool byte_reader_is_plain_file(const struct byte_reader *input)
{
    return input->file_bytes && !input->top && !input->standard;
}

bool byte_reader_is_cut(const struct byte_reader *input)
{
    return input->cut;
}

void byte_reader_close(struct byte_reader *input)
{
    if (!input)
        return;
    for (int level = 1; level <= input->top; level++)
        inflateEnd(&input->layers[level].zip);
    if (!input->standard && input->fd >= 0)
        close(input->fd);
    free(input);
}
