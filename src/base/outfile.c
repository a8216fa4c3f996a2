#include "base/outfile.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/array.h"
#include "base/map.h"
#include "base/text.h"
#include "base/time.h"

struct outfile {
    struct outfile *next;
    FILE *stream; /* locked for as long as its writer lives */
    pid_t writer;
    mode_t mode;                /* the most that the committed file allows */
    bool pending;               /* the temporary file exists */
    char path[PATH_MAX];        /* as the user wrote it */
    char destination[PATH_MAX]; /* with links followed */
    char temporary[PATH_MAX];
};

static struct outfile *open_files;

const char *temporary_folder(void)
{
    const char *folder = getenv("TMPDIR");

    return folder && *folder ? folder : "/tmp";
}

int outfile_check(const char *path, const char *const *inputs, struct error *err)
{
    struct stat old, input;

    if (!*path || strlen(path) >= PATH_MAX - NAME_MAX)
        return error_set(err, STATUS_INPUT, "the output's name is empty or too long");
    if (stat(path, &old))
        return errno == ENOENT ? 0 : error_system(err, errno, "cannot write %s", path);
    if (!S_ISREG(old.st_mode))
        return error_set(err, STATUS_INPUT, "cannot write %s: it is not a regular file", path);
    for (; inputs && *inputs; inputs++)
        if (!stat(*inputs, &input) && input.st_dev == old.st_dev && input.st_ino == old.st_ino)
            return error_set(err, STATUS_INPUT, "%s is an input too: choose another output", path);
    return 0;
}

/* Removes the files in FOLDER that start with PREFIX and that no living writer has locked. */
static void leftovers_remove(const char *folder, const char *prefix)
{
    DIR *dir = opendir(folder);

    if (!dir)
        return;

    int at = dirfd(dir);

    for (const struct dirent *entry; at >= 0 && (entry = readdir(dir));) {
        if (!text_starts(entry->d_name, prefix))
            continue;

        int fd = openat(at, entry->d_name, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

        if (fd < 0)
            continue;
        if (!flock(fd, LOCK_EX | LOCK_NB))
            unlinkat(at, entry->d_name, 0);
        close(fd);
    }
    closedir(dir);
}

/* A file that replaces another takes its group and mode, before anything is written to it. Its
 * owner can still read and write it until the commit. Not every file system has modes. */
static void access_inherit(struct outfile *out, int fd)
{
    struct stat old;

    out->mode = ACCESSPERMS;
    if (stat(out->destination, &old))
        return;
    out->mode = old.st_mode & ACCESSPERMS;
    if (fchown(fd, -1, old.st_gid))
        out->mode &= ~S_IRWXG;
    fchmod(fd, out->mode | S_IRUSR | S_IWUSR);
}

/* Returns the new file, locked, or -1 with errno set. */
static int temporary_create(struct outfile *out)
{
    const char *slash = strrchr(out->destination, '/');
    const char *name = slash ? slash + 1 : out->destination;
    char folder[PATH_MAX - NAME_MAX], prefix[NAME_MAX - 32];

    snprintf(folder, sizeof folder, "%.*s", slash ? (int)(name - out->destination) : 2,
             slash ? out->destination : "./");
    snprintf(prefix, sizeof prefix, ".%.200s.weir-", name);
    leftovers_remove(folder, prefix);
    for (;;) {
        unsigned long long unique = hash_mix(time_wall_ns()) + out->writer;
        struct stat created;

        snprintf(out->temporary, sizeof out->temporary, "%s%s%llx", folder, prefix, unique);

        int fd = open(out->temporary, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);

        if (fd < 0)
            return -1;
        /* Where locks are not supported, nobody takes the file for a leftover either. */
        flock(fd, LOCK_EX);
        if (fstat(fd, &created) || created.st_nlink)
            return fd;
        close(fd); /* another writer removed it before it was locked */
    }
}

struct outfile *outfile_open(const char *path, const char *const *inputs, struct error *err)
{
    if (outfile_check(path, inputs, err))
        return NULL;

    struct outfile *out = zeroed_new(1, sizeof *out);

    memory_add_cleanup(outfile_abandon_all);
    snprintf(out->path, sizeof out->path, "%s", path);
    if (!realpath(path, out->destination))
        snprintf(out->destination, sizeof out->destination, "%s", path);
    out->writer = getpid();

    /* A signal handler must find the file in the list as soon as it exists. */
    sigset_t all, old;

    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &old);

    int fd = temporary_create(out);

    out->pending = fd >= 0;
    out->stream = out->pending ? fdopen(fd, "w") : NULL;
    out->next = open_files;
    open_files = out;
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    if (!out->stream) {
        error_system(err, errno, "cannot write %s", path);
        if (fd >= 0)
            close(fd);
        outfile_close(out);
        return NULL;
    }
    access_inherit(out, fd);
    return out;
}

FILE *outfile_stream(struct outfile *out)
{
    return out->stream;
}

const char *outfile_temporary_path(const struct outfile *out)
{
    return out->temporary;
}

const char *outfile_path(const struct outfile *out)
{
    return out->path;
}

int outfile_commit(struct outfile *out, struct error *err)
{
    struct stat written;

    if (!fstat(fileno(out->stream), &written) && written.st_mode & ACCESSPERMS & ~out->mode)
        fchmod(fileno(out->stream), written.st_mode & out->mode);
    if (fflush(out->stream) || ferror(out->stream) || fsync(fileno(out->stream)) ||
        rename(out->temporary, out->destination))
        return error_system(err, errno, "cannot write %s", out->path);
    out->pending = false;
    return 0;
}

void outfile_close(struct outfile *out)
{
    struct outfile **link = &open_files;

    if (!out)
        return;
    if (out->pending)
        unlink(out->temporary);
    while (*link != out)
        link = &(*link)->next;
    *link = out->next;
    if (out->stream)
        fclose(out->stream);
    free(out);
}

void outfile_abandon_all(void)
{
    for (const struct outfile *out = open_files; out; out = out->next)
        if (out->pending && out->writer == getpid())
            unlink(out->temporary);
}
