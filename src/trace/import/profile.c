#include "trace/import/profile.h"

#include <errno.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/number.h"
#include "base/text.h"
#include "trace/capture/capture.h"
#include "trace/import/finish.h"
#include "trace/import/json/exported.h"
#include "trace/import/kineto/kineto.h"
#include "trace/import/nsys/nsys.h"
#include "trace/import/refusal.h"
#include "trace/store/store.h"

struct profile_reader {
    const char *path;
    struct byte_reader *input;
    struct import_builder builder;
    struct trace *stored; /* a weir trace or its export, which needs no builder */
    struct warnings *warnings;
    struct error *err;
};

const char *profile_title(const char *path)
{
    return strcmp(path, "-") != 0 ? path : "standard input";
}

static bool is_json(const char *head, size_t size)
{
    size_t at = head_starts(head, size, "\xef\xbb\xbf") ? 3 : 0;

    while (at < size && is_space(head[at]))
        at++;
    return at == size || head[at] == '{' || head[at] == '[';
}

static int json_read(struct profile_reader *reader)
{
    struct lexer lexer;
    int rc = lexer_start(&lexer, reader->input, reader->err);

    if (!rc && exported_starts(&lexer)) {
        reader->stored = exported_read(&lexer, &reader->builder.anomalies);
        rc = reader->stored ? 0 : -1;
    } else if (!rc) {
        builder_start(&reader->builder, "pytorch", reader->err);
        rc = kineto_read(&reader->builder, &lexer);
    }
    lexer_free(&lexer);
    return rc;
}

static int database_read(struct profile_reader *reader, const char *path, struct progress *progress)
{
    if (trace_is_stored(path)) {
        reader->stored = trace_read(path, reader->err);
        return reader->stored ? 0 : -1;
    }
    builder_start(&reader->builder, "nsys", reader->err);
    return nsys_read(&reader->builder, path, progress);
}

static int input_copy(struct byte_reader *input, FILE *out, struct error *err)
{
    char bytes[1 << 16];
    ssize_t count;

    /* It may hold a program's environment or memory. Not every file system has modes. */
    fchmod(fileno(out), S_IRUSR | S_IWUSR);
    while ((count = byte_reader_read(input, bytes, sizeof bytes, err)) > 0)
        if (fwrite(bytes, 1, count, out) != (size_t)count)
            break;
    if (count < 0)
        return -1;
    if (ferror(out) || fflush(out))
        return error_system(err, errno, "cannot write a temporary copy (TMPDIR sets its folder)");
    return byte_reader_is_cut(input) ? error_set(err, STATUS_INPUT, "the gzip data is cut short")
                                     : 0;
}

/* SQLite reads only files. An output that is never committed is removed, even after a signal. */
static int database_copy_read(struct profile_reader *reader, struct progress *progress)
{
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%s/weir-import-%d", temporary_folder(), getpid());

    struct outfile *copy = outfile_open(path, NULL, reader->err);
    int rc = copy ? input_copy(reader->input, outfile_stream(copy), reader->err) : -1;

    if (!rc)
        rc = database_read(reader, outfile_temporary_path(copy), progress);

    const struct capture *capture = reader->stored ? reader->stored->capture : NULL;

    if (capture && !capture->has_footprints)
        warnings_add(reader->warnings,
                     "%s is read through a temporary copy, so footprints cannot be added to it",
                     profile_title(reader->path));
    /* A capture's chunks are read from its file when they are needed, so that must last. */
    if (!capture || atexit(outfile_abandon_all))
        outfile_close(copy);
    return rc;
}

static int content_read(struct profile_reader *reader, struct progress *progress)
{
    size_t size;
    const char *head = byte_reader_head(reader->input, &size);

    if (head_starts(head, size, "SQLite format 3\0"))
        return byte_reader_is_plain_file(reader->input)
                   ? database_read(reader, reader->path, progress)
                   : database_copy_read(reader, progress);
    if (!size)
        return error_set(reader->err, STATUS_INPUT, "it is %s",
                         byte_reader_is_cut(reader->input) ? "cut short before its first byte"
                                                           : "empty");
    if (foreign_refuse(reader->path, head, size, reader->err))
        return -1;
    return is_json(head, size) ? json_read(reader)
                               : unknown_refuse(reader->path, head, size, reader->err);
}

struct trace *profile_read(const char *path, struct progress *progress, struct warnings *warnings,
                           struct error *err)
{
    struct profile_reader reader = {.path = path, .warnings = warnings, .err = err};
    struct trace *trace = NULL;

    reader.input = byte_reader_open(path, progress, err);
    if (reader.input && !content_read(&reader, progress)) {
        progress_stage(progress, "linking");
        trace = reader.stored ? reader.stored : builder_finish(&reader.builder);
    }
    if (trace)
        anomalies_warn(&reader.builder.anomalies, profile_title(path), warnings);
    else
        error_prefix(err, "%s", profile_title(path));
    builder_free(&reader.builder);
    byte_reader_close(reader.input);
    return trace;
}
