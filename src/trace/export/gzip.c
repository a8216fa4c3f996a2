#include "trace/export/gzip.h"

#define ZLIB_CONST
#include <zlib.h>

#include "base/array.h"
#include "base/number.h"

enum {
    LEVEL = 3, /* the default takes over twice as long */
    GZIP_WINDOW_BITS = MAX_WBITS + 16,
    CHUNK_BYTES = 1 << 14,
};

struct gzip {
    z_stream stream;
    FILE *target;
};

/* Compresses all of the waiting input. */
static bool gzip_drain(struct gzip *gzip, int flush)
{
    Bytef chunk[CHUNK_BYTES];

    do {
        gzip->stream.next_out = chunk;
        gzip->stream.avail_out = sizeof chunk;
        if (deflate(&gzip->stream, flush) == Z_STREAM_ERROR)
            return false;
        fwrite(chunk, 1, sizeof chunk - gzip->stream.avail_out, gzip->target);
    } while (!gzip->stream.avail_out);
    return !ferror(gzip->target);
}

static ssize_t gzip_write(void *cookie, const char *bytes, size_t size)
{
    struct gzip *gzip = cookie;

    for (size_t at = 0; at < size; at += CHUNK_BYTES) {
        gzip->stream.next_in = (const Bytef *)bytes + at;
        gzip->stream.avail_in = MIN(size - at, CHUNK_BYTES);
        if (!gzip_drain(gzip, Z_NO_FLUSH))
            return 0;
    }
    return (ssize_t)size;
}

static int gzip_close(void *cookie)
{
    struct gzip *gzip = cookie;
    bool whole = gzip_drain(gzip, Z_FINISH);

    deflateEnd(&gzip->stream);
    free(gzip);
    return whole ? 0 : EOF;
}

FILE *gzip_open(FILE *target)
{
    const cookie_io_functions_t functions = {.write = gzip_write, .close = gzip_close};
    struct gzip *gzip = zeroed_new(1, sizeof *gzip);

    gzip->target = target;
    memory_check(deflateInit2(&gzip->stream, LEVEL, Z_DEFLATED, GZIP_WINDOW_BITS, MAX_MEM_LEVEL,
                              Z_DEFAULT_STRATEGY) != Z_OK);
    return memory_need(fopencookie(gzip, "w", functions));
}
