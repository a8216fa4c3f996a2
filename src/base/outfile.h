/* An output file that appears complete or not at all. It is written under a hidden name beside its
 * destination, and renamed. A hidden file whose writer was killed is removed by the next writer of
 * that destination. A file that is replaced keeps its mode. Not for use from several threads. */
#pragma once

#include <stdio.h>

#include "base/error.h"

struct outfile;

/* TMPDIR, or else /tmp. */
const char *temporary_folder(void);

/* Fails if PATH is a folder, a device, or among INPUTS: NULL, or a list that ends in NULL. */
int outfile_check(const char *path, const char *const *inputs, struct error *err);

/* Checks PATH so, and starts to write it. Open early, so that a bad path is reported before the
 * work is done. */
struct outfile *outfile_open(const char *path, const char *const *inputs, struct error *err);

/* Write through one of these two. The stream belongs to OUT, and its errors show at commit. */
FILE *outfile_stream(struct outfile *out);
const char *outfile_temporary_path(const struct outfile *out);

const char *outfile_path(const struct outfile *out);

/* Flushes the file to disk and gives it its name. */
int outfile_commit(struct outfile *out, struct error *err);

/* Frees OUT, and removes its file unless that was committed. Accepts NULL. */
void outfile_close(struct outfile *out);

/* Removes every uncommitted file of this process. Safe in a signal handler. */
void outfile_abandon_all(void);
