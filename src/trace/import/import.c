#include "trace/import/import.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/number.h"
#include "base/text.h"
#include "trace/import/profile.h"
#include "trace/import/ranks/collectives.h"
#include "trace/import/ranks/merge.h"

enum {
    DEPTH_LIMIT = 4 /* of subfolders; JAX writes to plugins/profile/DATE */
};

struct importer {
    struct progress progress;
    struct warnings *warnings;
    struct error *err;
    struct names paths;  /* of the files that were met */
    struct map inodes;   /* of the same */
    struct map contents; /* from a process's digest to the path that had it first */
    struct trace *first; /* until a second file makes it one part of several */
    const char *first_name;
    uint32_t profile_count;
    struct merger merger;
};

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

/* Whether PATH is a profiler's own file that lies beside its export. */
static bool is_exported(const char *path)
{
    char export[PATH_MAX];

    if (text_ends(path, ".xplane.pb")) {
        snprintf(export, sizeof export, "%.*s.trace.json.gz",
                 (int)(strlen(path) - strlen(".xplane.pb")), path);
        return !access(export, F_OK);
    }
    if (!text_ends(path, ".nsys-rep") && !text_ends(path, ".qdrep"))
        return false;
    snprintf(export, sizeof export, "%.*s.sqlite", (int)(strrchr(path, '.') - path), path);
    return !access(export, F_OK);
}

/* Takes TRACE. */
static int part_add(struct importer *importer, struct trace *trace, const char *name)
{
    if (!importer->first_name) {
        importer->first = trace;
        importer->first_name = name;
        return 0;
    }

    int rc = importer->first ? merger_add(&importer->merger, importer->first, importer->first_name,
                                          importer->warnings, importer->err)
                             : 0;

    trace_free(importer->first);
    importer->first = NULL;
    if (!rc)
        rc = merger_add(&importer->merger, trace, name, importer->warnings, importer->err);
    trace_free(trace);
    return rc;
}

/* What each process of TRACE did and when, for the caller to free; 0 for one with no ops. */
static uint64_t *processes_digest(const struct trace *trace)
{
    uint64_t *digests = zeroed_new(trace->processes.count, sizeof *digests);
    int64_t origin_ns = 0;

    integer_parse(trace_meta(trace, META_ORIGIN_NS) ?: "", 0, INT64_MAX, &origin_ns);
    array_each (op, &trace->ops) {
        const struct device *device = trace_stream_device(trace, op->stream);
        const struct process *process = &trace->processes.items[device->process];
        const uint64_t fields[] = {process->pid,
                                   process->rank,
                                   device->ordinal,
                                   trace->streams.items[op->stream].id,
                                   (uint64_t)origin_ns + op->start_ns,
                                   op->end_ns - op->start_ns};

        digests[device->process] += hash_bytes(fields, sizeof fields);
    }
    return digests;
}

/* The path of an earlier file that holds the work of the file PATH, or NULL if some of that is new.
 * Folders often hold a profile beside its own .gz, or each rank's beside a merge of them all. */
static const char *original_find(struct importer *importer, const struct trace *trace,
                                 uint32_t path)
{
    uint64_t *digests = processes_digest(trace);
    uint32_t original = NONE;
    bool any_new = false;

    array_each (process, &trace->processes) {
        const char *host = trace_name(trace, process->host);
        uint64_t digest = digests[array_index(&trace->processes, process)];
        uint64_t key = hash_bytes(host, strlen(host));

        if (!digest)
            continue;
        original = map_get(&importer->contents, digest, key);
        any_new = any_new || original == NONE;
        if (original == NONE)
            map_put(&importer->contents, digest, key, path);
    }
    free(digests);
    return any_new || original == NONE ? NULL : names_get(&importer->paths, original);
}

/* A file that is named twice may stand in the place of a rank that is missing. */
static int inode_claim(struct importer *importer, const char *path)
{
    struct stat status = {0};

    if (strcmp(path, "-") != 0 && stat(path, &status))
        return 0;
    if (map_get(&importer->inodes, status.st_dev, status.st_ino) != NONE)
        return error_set(importer->err, STATUS_INPUT, "%s is named twice", profile_title(path));
    map_put(&importer->inodes, status.st_dev, status.st_ino, true);
    return 0;
}

static int file_read(struct importer *importer, const char *path, bool in_folder)
{
    uint32_t title = names_add(&importer->paths, profile_title(path));
    const char *name = importer->progress.what = names_get(&importer->paths, title);

    if (!in_folder && inode_claim(importer, path))
        return -1;

    struct trace *trace =
        profile_read(path, &importer->progress, importer->warnings, importer->err);

    if (!trace && importer->err->kind == ERROR_NOT_A_PROFILE && in_folder) {
        warnings_add(importer->warnings, "%s is not a profile, and was left out", name);
        *importer->err = (struct error){0};
        return 0;
    }
    if (!trace)
        return -1;
    importer->profile_count++;

    const char *original = original_find(importer, trace, title);

    if (original) {
        (in_folder ? warnings_note : warnings_add)(
            importer->warnings, "%s repeats %s, and was left out", name, original);
        trace_free(trace);
        return 0;
    }
    if (!trace->ops.count)
        warnings_add(importer->warnings, "%s holds no GPU work: no kernel, copy or set was logged",
                     name);
    return part_add(importer, trace, name);
}

typedef ARRAY(char *) path_array;

/* In the order of their numbers, so that rank 10 follows rank 9. */
static int folder_list(const char *folder, path_array *files, path_array *subfolders,
                       struct error *err)
{
    struct dirent **entries;
    int count = scandir(folder, &entries, is_visible, versionsort);

    if (count < 0)
        return error_system(err, errno, "cannot list %s", folder);
    for (int i = 0; i < count; i++) {
        char *path =
            text_format("%s%s%s", folder, text_ends(folder, "/") ? "" : "/", entries[i]->d_name);
        struct stat status = {.st_mode = S_IFREG}; /* so that a broken link is reported */

        stat(path, &status);
        if (S_ISDIR(status.st_mode))
            array_push(subfolders, path);
        else if (S_ISREG(status.st_mode) && !is_exported(path))
            array_push(files, path);
        else
            free(path);
        free(entries[i]);
    }
    free(entries);
    return 0;
}

static void paths_free(path_array *paths)
{
    array_each (path, paths)
        free(*path);
    array_free(paths);
}

/* Subfolders beside profiles are likely to hold other runs, so only the first level that has any
 * profile is read. */
static int folder_read(struct importer *importer, const char *folder)
{
    uint32_t before = importer->profile_count;
    path_array level = {0};
    int rc = 0;

    array_push(&level, text_copy(folder));
    for (int depth = 0; depth <= DEPTH_LIMIT && importer->profile_count == before; depth++) {
        path_array files = {0}, subfolders = {0};

        for (uint32_t i = 0; !rc && i < level.count; i++)
            rc = folder_list(level.items[i], &files, &subfolders, importer->err);
        for (uint32_t i = 0; !rc && i < files.count; i++)
            rc = file_read(importer, files.items[i], true);
        paths_free(&files);
        paths_free(&level);
        level = subfolders;
    }
    paths_free(&level);
    if (!rc && importer->profile_count == before)
        return error_set(importer->err, STATUS_INPUT, "%s: the folder holds no profile", folder);
    return rc;
}

/* Hands over the only file's trace. A weir trace came with steps. */
static struct trace *first_take(struct importer *importer)
{
    struct trace *trace = importer->first;

    trace->steps.count = 0;
    array_each (call, &trace->calls)
        call->step = NONE;
    array_each (op, &trace->ops)
        op->step = NONE;
    recording_match_collectives(trace);
    importer->first = NULL;
    return trace;
}

static struct trace *paths_import(const char *const *paths, bool guesses_clocks,
                                  struct warnings *warnings, struct error *err)
{
    struct importer importer = {.merger.guesses_clocks = guesses_clocks,
                                .progress = progress_new(),
                                .warnings = warnings,
                                .err = err};
    struct trace *trace = NULL;
    int rc = 0;

    for (; !rc && *paths; paths++) {
        struct stat status;
        bool folder = strcmp(*paths, "-") != 0 && !stat(*paths, &status) && S_ISDIR(status.st_mode);

        rc = folder ? folder_read(&importer, *paths) : file_read(&importer, *paths, false);
    }
    if (!rc)
        trace = importer.first ? first_take(&importer) : merger_finish(&importer.merger, err);
    progress_clear(&importer.progress);
    trace_free(importer.first);
    merger_free(&importer.merger);
    names_free(&importer.paths);
    map_free(&importer.inodes);
    map_free(&importer.contents);
    return trace;
}

struct trace *trace_import(const char *const *paths, struct warnings *warnings, struct error *err)
{
    return paths_import(paths, false, warnings, err);
}

struct trace *trace_import_guessing_clocks(const char *const *paths, struct warnings *warnings,
                                           struct error *err)
{
    return paths_import(paths, true, warnings, err);
}
