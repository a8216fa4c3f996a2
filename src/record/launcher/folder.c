#include "record/launcher/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/outfile.h"
#include "base/text.h"
#include "base/time.h"
#include "record/launcher/locate.h"
#include "record/launcher/process.h"
#include "trace/trace.h"

#define TEMPORARY_PREFIX "weir-spool-"
#define RECORDER_LINK "recorder.so"

/* Longer than a process waits for the ops of a closed window. */
#define WINDOW_LIMIT_NS (15 * NS_PER_S)

struct path {
    char text[PATH_MAX];
};

static struct path path_join(const char *folder, const char *name)
{
    struct path path;

    snprintf(path.text, sizeof path.text, "%s/%s", folder, name);
    return path;
}

/* Returns -1 with errno set. */
static int folder_make(struct folder *folder, const char *path)
{
    struct path made = path_join(temporary_folder(), TEMPORARY_PREFIX "XXXXXX");

    /* rmdir() refuses a folder that holds anything. */
    if (path ? (rmdir(path) && errno != ENOENT) || mkdir(path, 0700) : !mkdtemp(made.text))
        return -1;
    return realpath(path ? path : made.text, folder->path) ? 0 : -1;
}

static int file_create(const struct folder *folder, const char *name)
{
    return open(path_join(folder->path, name).text, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
}

/* Fills the new file FD with CONTENT, and maps it. Returns NULL with errno set. */
static void *file_share(int fd, const void *content, size_t size)
{
    errno = posix_fallocate(fd, 0, (off_t)size);

    void *mapped = errno ? MAP_FAILED : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    return mapped == MAP_FAILED ? NULL : memcpy(mapped, content, size);
}

int folder_create(struct folder *folder, const char *path, const struct control *control,
                  struct error *err)
{
    *folder = (struct folder){.lock = -1};
    if (folder_make(folder, path))
        return error_system(err, errno, "cannot make a spool folder %s %s", path ? "at" : "in",
                            path ? path : temporary_folder());
    folder->lock = file_create(folder, CONTROL_FILE);
    if (folder->lock >= 0 && !flock(folder->lock, LOCK_EX))
        folder->control = file_share(folder->lock, control, sizeof *control);
    if (!folder->control) {
        error_system(err, errno, "cannot write in %s", folder->path);
        folder_close(folder);
        return -1;
    }
    folder->keep = path != NULL;
    return 0;
}

static void *file_add(const struct folder *folder, const char *name, const void *content,
                      size_t size, struct error *err)
{
    int fd = file_create(folder, name);
    void *shared = fd < 0 ? NULL : file_share(fd, content, size);

    if (!shared)
        error_system(err, errno, "cannot write in %s", folder->path);
    if (fd >= 0)
        close(fd);
    return shared;
}

int folder_add_rules(struct folder *folder, const struct rules *rules, struct error *err)
{
    return (folder->rules = file_add(folder, RULES_FILE, rules, sizeof *rules, err)) ? 0 : -1;
}

int folder_add_capture(struct folder *folder, const struct capture_request *capture,
                       struct error *err)
{
    return (folder->capture = file_add(folder, CAPTURE_REQUEST_FILE, capture, sizeof *capture, err))
               ? 0
               : -1;
}

void folder_close(struct folder *folder)
{
    DIR *dir = folder->keep ? NULL : opendir(folder->path);

    if (dir) {
        int at = dirfd(dir);

        for (const struct dirent *entry; at >= 0 && (entry = readdir(dir));)
            unlinkat(at, entry->d_name, 0);
        closedir(dir);
        rmdir(folder->path);
    }
    if (folder->control)
        munmap(folder->control, sizeof *folder->control);
    if (folder->rules)
        munmap(folder->rules, sizeof *folder->rules);
    if (folder->capture)
        munmap(folder->capture, sizeof *folder->capture);
    if (folder->lock >= 0)
        close(folder->lock);
}

/* Puts VALUE before the others in a list with colons. */
static void variable_prepend(const char *name, const char *value)
{
    const char *old = getenv(name);
    char *joined = text_format("%s%s%s", value, old ? ":" : "", old ? old : "");

    memory_check(setenv(name, joined, 1));
    free(joined);
}

/* LD_PRELOAD cannot hold a path with a space or a colon, so such a one goes through a link. */
static int preload_export(const struct folder *folder, const char *recorder, struct error *err)
{
    struct path link = path_join(folder->path, RECORDER_LINK);

    if (strpbrk(recorder, " :")) {
        if (strpbrk(link.text, " :"))
            return error_set(err, STATUS_INPUT,
                             "the paths of both %s and the spool folder have a space or a colon, "
                             "which the loader cannot take: set TMPDIR or --spool to one without",
                             recorder);
        if (symlink(recorder, link.text))
            return error_system(err, errno, "cannot write %s", link.text);
        recorder = link.text;
    }
    variable_prepend("LD_PRELOAD", recorder);
    /* AddressSanitizer refuses to start behind a preloaded library unless told that it may. */
    variable_prepend("ASAN_OPTIONS", "verify_asan_link_order=0");
    return 0;
}

int folder_export(const struct folder *folder, const char *recorder, struct error *err)
{
    char cupti[PATH_MAX];

    memory_check(setenv(ENV_SPOOL, folder->path, 1) ||
                 setenv("CUDA_INJECTION64_PATH", recorder, 1) ||
                 setenv("NVTX_INJECTION64_PATH", recorder, 1) ||
                 (cupti_locate(cupti) && setenv(ENV_CUPTI, cupti, 1)));
    if (folder->capture && folder->capture->host_watch != HOST_WATCH_OFF)
        memory_check(setenv(ENV_WATCH_HOST, "1", 1));
    return preload_export(folder, recorder, err);
}

void queues_export(uint32_t queues)
{
    char number[16];

    snprintf(number, sizeof number, "%u", queues);
    memory_check(setenv(ENV_QUEUES, number, 1));
}

int folder_list(const struct folder *folder, spool_array *spools, struct error *err)
{
    if (folder->control->spool_errno)
        return error_system(err, folder->control->spool_errno, "cannot write in %s", folder->path);
    return spools_list(spools, folder->path, err);
}

void folder_unexport(void)
{
    unsetenv("CUDA_INJECTION64_PATH");
}

static bool spool_lags(const struct spool_header *header, uint32_t window)
{
    bool behind = window ? header->opened != window : header->drained != header->opened;

    return behind && !header->ended && !(window && header->problem_claimed) &&
           process_lives((pid_t)header->pid);
}

int folder_set_window(const struct folder *folder, uint32_t window, struct error *err)
{
    int64_t deadline_ns = time_now_ns() + WINDOW_LIMIT_NS;
    bool lagging = true;
    int rc = 0;

    folder->control->wanted = window;
    while (!rc && lagging && time_now_ns() < deadline_ns) {
        spool_array spools = {0};

        rc = spools_list(&spools, folder->path, err);
        lagging = false;
        array_each (spool, &spools)
            lagging = lagging || spool_lags(&spool->header, window);
        spools_free(&spools);
        if (lagging)
            time_sleep(2 * NS_PER_MS);
    }
    return rc;
}

int folder_read_control(const char *path, struct control *control, struct error *err)
{
    int fd = open(path_join(path, CONTROL_FILE).text, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

    if (fd < 0)
        return error_system(err, errno, "%s is not a spool folder", path);

    bool whole = pread(fd, control, sizeof *control, 0) == sizeof *control;

    close(fd);
    return whole ? 0 : error_set(err, STATUS_INPUT, "%s is not a spool folder of this weir", path);
}

void folders_report_orphans(struct warnings *warnings)
{
    glob_t found;

    if (!glob(path_join(temporary_folder(), TEMPORARY_PREFIX "*").text, 0, NULL, &found)) {
        for (size_t i = 0; i < found.gl_pathc; i++) {
            const char *path = found.gl_pathv[i];
            int fd = open(path_join(path, CONTROL_FILE).text, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
            struct stat file;

            if (fd < 0)
                continue;
            if (!fstat(fd, &file) && file.st_uid == getuid() && file.st_size &&
                !flock(fd, LOCK_SH | LOCK_NB))
                warnings_add(warnings,
                             "an earlier recording was left in %s: make its trace with `weir "
                             "record --from-spool`, or delete it",
                             path);
            close(fd);
        }
    }
    globfree(&found);
}
