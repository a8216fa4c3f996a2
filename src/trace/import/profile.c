#include "trace/import/profile.h"

#include <errno.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/number.h"
#include "base/text.h"
#include "trace/capture/capture.h"
#include "trace/import/exported.h"
#include "trace/import/kineto.h"
#include "trace/import/nsys/nsys.h"
#include "trace/store.h"

struct reading {
    const char *path;
    struct input *input;
    struct draft draft;
    struct trace *stored; /* a weir trace or its export, which needs no draft */
    struct warnings *warnings;
    struct error *err;
    bool foreign;
};

const char *profile_title(const char *path)
{
    return strcmp(path, "-") != 0 ? path : "standard input";
}

#define head_starts(head, size, literal)                                                           \
    ((size) >= sizeof(literal) - 1 && !memcmp(head, literal, sizeof(literal) - 1))

static bool is_json(const char *head, size_t size)
{
    size_t at = head_starts(head, size, "\xef\xbb\xbf") ? 3 : 0;

    while (at < size && is_space(head[at]))
        at++;
    return at == size || head[at] == '{' || head[at] == '[';
}

static bool is_nsight_report(const char *path, const char *head, size_t size)
{
    return head_starts(head, size, "NVIDIA Tegra Profiler Report") ||
           text_ends(path, ".nsys-rep") || text_ends(path, ".qdrep");
}

static int report_refuse(const char *path, bool raw, struct error *err)
{
    char *word = NULL;
    size_t size;
    FILE *out = open_memstream(&word, &size);

    if (!out)
        return error_memory(err);
    text_print_quoted(out, strcmp(path, "-") != 0 ? path : "FILE");
    if (fclose(out))
        error_memory(err);
    else if (raw)
        error_set(
            err, STATUS_INPUT,
            "it is a raw capture of Nsight Systems. Convert it, and import the .sqlite file:\n"
            "  QdstrmImporter -i %s -o report.nsys-rep\n"
            "  nsys export --type sqlite report.nsys-rep",
            word);
    else
        error_set(err, STATUS_INPUT,
                  "it is a report of Nsight Systems. Export it, and import the .sqlite file:\n"
                  "  nsys export --type sqlite %s",
                  word);
    free(word);
    return -1;
}

/* Says what the file is, as far as that can be told. */
static int unknown_refuse(struct reading *reading, const char *head, size_t size)
{
    const char *path = reading->path, *what = NULL;

    if (text_ends(path, ".qdstrm") || is_nsight_report(path, head, size))
        return report_refuse(path, text_ends(path, ".qdstrm"), reading->err);
    if (head_starts(head, size, "\xff\xfe") || head_starts(head, size, "\xfe\xff"))
        return error_set(reading->err, STATUS_INPUT,
                         "it is UTF-16 text; convert it with `iconv -f UTF-16 -t UTF-8`");
    if (!size)
        what = input_is_cut(reading->input) ? "cut short before its first byte" : "empty";
    else if (head_starts(head, size, "PK\3\4") || (size > 262 && !memcmp(head + 257, "ustar", 5)))
        what = "an archive; unpack it first";
    else if (head_starts(head, size, "\x28\xb5\x2f\xfd") || head_starts(head, size, "BZh") ||
             head_starts(head, size, "\xfd\x37zXZ"))
        what = "compressed, but not with gzip; unpack it first";
    if (what)
        return error_set(reading->err, STATUS_INPUT, "it is %s", what);
    reading->foreign = true;
    return error_set(reading->err, STATUS_INPUT,
                     "it is %s: at byte 0 it starts as neither a PyTorch profile (JSON), an export "
                     "of Nsight Systems (SQLite) nor a weir trace",
                     *head == '<' ? "XML or HTML, with no trace in it" : "of an unknown format");
}

static int json_read(struct reading *reading)
{
    struct lexer lexer;
    enum kineto_outcome outcome = KINETO_FAILED;
    bool started = !lexer_start(&lexer, reading->input, reading->err);

    if (started && exported_starts(&lexer))
        reading->stored = exported_read(&lexer, &reading->draft.flaws);
    else if (started && !draft_start(&reading->draft, "pytorch", reading->err))
        outcome = kineto_read(&reading->draft, &lexer);
    lexer_free(&lexer);
    reading->foreign = outcome == KINETO_FOREIGN;
    return reading->stored || outcome == KINETO_READ ? 0 : -1;
}

/* PATH may be that of a temporary copy, and profile_read() names the user's file. */
static void path_drop(struct error *err, const char *path)
{
    size_t length = strlen(path);

    if (text_starts(err->text, path) && text_starts(err->text + length, ": "))
        memmove(err->text, err->text + length + 2, strlen(err->text + length + 2) + 1);
}

static int database_read(struct reading *reading, const char *path, struct progress *progress)
{
    if (trace_is_stored(path)) {
        reading->stored = trace_load(path, reading->err);
        if (!reading->stored)
            path_drop(reading->err, path);
        return reading->stored ? 0 : -1;
    }
    if (draft_start(&reading->draft, "nsys", reading->err))
        return -1;
    return nsys_read(&reading->draft, path, progress);
}

static int input_copy(struct input *input, FILE *out, struct error *err)
{
    char bytes[1 << 16];
    ssize_t count;

    /* It may hold a program's environment or memory. Not every file system has modes. */
    fchmod(fileno(out), S_IRUSR | S_IWUSR);
    while ((count = input_read(input, bytes, sizeof bytes, err)) > 0)
        if (fwrite(bytes, 1, count, out) != (size_t)count)
            break;
    if (count < 0)
        return -1;
    if (ferror(out) || fflush(out))
        return error_system(err, errno, "cannot write a temporary copy (TMPDIR sets its folder)");
    return input_is_cut(input) ? error_set(err, STATUS_INPUT, "the gzip data is cut short") : 0;
}

/* SQLite reads only files. An output that is never committed is removed, even after a signal. */
static int database_copy_read(struct reading *reading, struct progress *progress)
{
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%s/weir-import-%d", temporary_folder(), getpid());

    struct outfile *copy = outfile_open(path, NULL, reading->err);
    int rc = copy ? input_copy(reading->input, outfile_stream(copy), reading->err) : -1;

    if (!rc)
        rc = database_read(reading, outfile_temporary_path(copy), progress);

    const struct capture *capture = reading->stored ? reading->stored->capture : NULL;

    if (capture && !capture->has_footprints)
        warnings_add(reading->warnings,
                     "%s is read through a temporary copy, so footprints cannot be added to it",
                     profile_title(reading->path));
    /* A capture's chunks are read from its file when they are needed, so that must last. */
    if (!capture || atexit(outfile_abandon_all))
        outfile_close(copy);
    return rc;
}

static int content_read(struct reading *reading, struct progress *progress)
{
    size_t size;
    const char *head = input_head(reading->input, &size);

    if (head_starts(head, size, "SQLite format 3\0"))
        return input_is_plain_file(reading->input) ? database_read(reading, reading->path, progress)
                                                   : database_copy_read(reading, progress);
    return size && is_json(head, size) ? json_read(reading) : unknown_refuse(reading, head, size);
}

struct trace *profile_read(const char *path, struct progress *progress, bool *foreign,
                           struct warnings *warnings, struct error *err)
{
    struct reading reading = {.path = path, .warnings = warnings, .err = err};
    struct trace *trace = NULL;

    reading.input = input_open(path, progress, err);
    if (reading.input && !content_read(&reading, progress)) {
        progress_stage(progress, "linking");
        trace = reading.stored ? reading.stored : draft_finish(&reading.draft);
    }
    if (trace)
        flaws_warn(&reading.draft.flaws, profile_title(path), warnings);
    else
        error_prefix(err, "%s", profile_title(path));
    *foreign = reading.foreign;
    draft_free(&reading.draft);
    input_close(reading.input);
    return trace;
}
