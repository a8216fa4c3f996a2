#include "cli/common/output.h"

#include <libgen.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"
#include "model/sim/gpu_profile.h"
#include "record/plan/outline.h"
#include "report/folded.h"
#include "trace/export/extension.h"
#include "trace/import/json/lexer.h"
#include "trace/store/store.h"

static bool is_chrome_trace(const char *path)
{
    struct error ignored = {0};
    struct byte_reader *input = byte_reader_open(path, NULL, &ignored);
    struct lexer lexer = {0};
    struct token key;
    bool is = input && !lexer_start(&lexer, input, &ignored) && lexer_enter(&lexer, '{') &&
              lexer_key(&lexer, &key) &&
              (token_is(&key, EXTENSION_KEY) || token_is(&key, RANK_EXPORT_KEY));

    lexer_free(&lexer);
    byte_reader_close(input);
    return is;
}

static bool is_page(const char *path)
{
    static const char doctype[] = "<!doctype html";
    char head[sizeof doctype - 1];
    FILE *file = fopen(path, "re");
    bool is = file && fread(head, sizeof head, 1, file) && !strncasecmp(head, doctype, sizeof head);

    if (file)
        fclose(file);
    return is;
}

static bool is_gpu_profile(const char *path)
{
    return !gpu_profile_read(&(struct gpu_profile){0}, path, &(struct error){0});
}

static const struct {
    const char *name;
    const char *extensions; /* each with a space after it; the usual one first */
    bool (*is)(const char *path);
} formats[OUTPUT_FORMATS] = {
    [OUTPUT_TRACE] = {"a weir trace", ".sqlite .sqlite3 .db .weir ", trace_is_stored},
    [OUTPUT_CHROME_TRACE] = {"a Chrome trace from `weir export`", ".json .gz ", is_chrome_trace},
    [OUTPUT_PAGE] = {"an HTML page", ".html .htm ", is_page},
    [OUTPUT_GPU_PROFILE] = {"a GPU profile", ".profile ", is_gpu_profile},
    [OUTPUT_FOLDED] = {"a list of folded stacks", ".folded ", folded_is_file},
    [OUTPUT_PLAN] = {"a plan", ".plan ", plan_is_file},
};

/* Those that somebody might hope for, of which weir writes none. */
#define FOREIGN_EXTENSIONS                                                                         \
    ".csv .tsv .jsonl .xlsx .md .png .jpg .jpeg .svg .pdf .pb .pftrace .perfetto-trace .nsys-rep " \
    ".qdrep .zip .tar .tgz .xz .zst .bz2 .py "

static bool extension_is_among(const char *extension, const char *list)
{
    char *word = text_format("%s ", extension);
    bool among = strcasestr(list, word);

    free(word);
    return among;
}

static int extension_check(const char *path, enum output_format format, struct error *err)
{
    const char *extension = strrchr(path, '.'), *own = formats[format].extensions;

    if (!extension || extension_is_among(extension, own))
        return 0;

    bool other = extension_is_among(extension, FOREIGN_EXTENSIONS);

    for (int i = 0; i < OUTPUT_FORMATS; i++)
        other = other || extension_is_among(extension, formats[i].extensions);
    if (!other)
        return 0;
    return error_set(err, STATUS_INPUT,
                     "%s would be %s, which %s does not suggest: give -o a name that ends in %.*s",
                     path, formats[format].name, extension, (int)strcspn(own, " "), own);
}

static bool is_same_file(const char *a, const char *b)
{
    struct stat first, second;

    return !stat(a, &first) && !stat(b, &second) && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

/* Whether the file PATH would be read through a folder among INPUTS, or as standard input. */
static bool is_read(const char *path, const char *const *inputs)
{
    char real[PATH_MAX];
    const char *folder = realpath(path, real) ? dirname(real) : "";

    for (; inputs && *inputs; inputs++)
        if (!strcmp(*inputs, "-") ? is_same_file("/dev/stdin", path)
                                  : is_same_file(*inputs, folder))
            return true;
    return false;
}

static int replacement_check(const char *path, enum output_format format, const char *const *inputs,
                             struct error *err)
{
    struct stat old;

    if (stat(path, &old) || !old.st_size)
        return 0;
    /* A page is no profile, even where it lies in a folder of them. */
    if (!is_page(path) && is_read(path, inputs))
        return error_set(err, STATUS_INPUT, "%s is an input too: choose another output", path);
    if (!formats[format].is(path))
        return error_set(err, STATUS_INPUT,
                         "%s is not %s, so weir will not replace it with one: give -o another "
                         "name, or remove the file first",
                         path, formats[format].name);
    return 0;
}

struct outfile *output_open(const char *path, enum output_format format, const char *const *inputs,
                            struct error *err)
{
    if (!strcmp(path, "-")) {
        error_set(err, STATUS_INPUT, "-o needs a file's name: %s cannot go to standard output",
                  formats[format].name);
        return NULL;
    }
    if (outfile_check(path, inputs, err) || replacement_check(path, format, inputs, err) ||
        extension_check(path, format, err))
        return NULL;
    return outfile_open(path, inputs, err);
}

int output_check(const char *path, enum output_format format, const char *const *inputs,
                 struct error *err)
{
    struct outfile *out = output_open(path, format, inputs, err);

    outfile_close(out);
    return out ? 0 : -1;
}
