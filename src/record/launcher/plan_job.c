#include "record/launcher/plan_job.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>

#include "base/text.h"
#include "base/time.h"

int plan_job_open(struct plan_job *job, const char *path, struct error *err)
{
    job->path = path;
    return outlines_read(&job->plan, path, err);
}

void plan_job_free(struct plan_job *job)
{
    outlines_free(&job->plan);
    outlines_free(&job->outlines);
}

static FILE *file_open(const struct folder *folder, const char *name, const char *mode)
{
    char *path = text_format("%s/%s", folder->path, name);
    FILE *file = fopen(path, mode);

    free(path);
    return file;
}

static bool file_close(FILE *file)
{
    return file && !(ferror(file) | fclose(file));
}

int plan_job_give(const struct plan_job *job, const struct folder *folder, struct error *err)
{
    if (!job)
        return 0;

    const struct plan_request request = {.wants_outlines = job->wants_outlines};
    FILE *plan = file_open(folder, PLAN_FILE, "wxe");
    FILE *shared = file_open(folder, PLAN_REQUEST_FILE, "wxe");

    memory_check(setenv(ENV_GUARD_DRIVER, "1", 1));
    if (plan && shared) {
        outlines_write(plan, job->plan.items, job->plan.count);
        fwrite(&request, sizeof request, 1, shared);
    }

    bool written = file_close(plan);

    if (file_close(shared) && written)
        return 0;
    return error_system(err, errno, "cannot write in %s", folder->path);
}

static int entry_is_outline(const struct dirent *entry)
{
    return text_ends(entry->d_name, strrchr(OUTLINE_FILE_FORMAT, '.'));
}

static int outlines_collect(struct plan_job *job, const struct folder *folder, struct error *err)
{
    struct dirent **entries;
    int count = scandir(folder->path, &entries, entry_is_outline, alphasort), rc = 0;

    if (count < 0)
        return error_system(err, errno, "cannot read %s", folder->path);
    outlines_free(&job->outlines);
    for (int i = 0; i < count; i++) {
        char *path = text_format("%s/%s", folder->path, entries[i]->d_name);

        rc = rc ?: outlines_read(&job->outlines, path, err);
        free(path);
        free(entries[i]);
    }
    free(entries);
    return rc;
}

int plan_job_collect(struct plan_job *job, const struct folder *folder, struct error *err)
{
    if (!job)
        return 0;

    FILE *shared = file_open(folder, PLAN_REQUEST_FILE, "re");
    bool whole = shared && fread(&job->result, sizeof job->result, 1, shared);

    if (!file_close(shared) || !whole)
        return error_system(err, errno, "cannot read in %s", folder->path);
    job->result.failure[sizeof job->result.failure - 1] = '\0';
    job->has_rewired |= job->result.fates[FATE_REWIRED] > 0;
    return job->wants_outlines ? outlines_collect(job, folder, err) : 0;
}

char *plan_job_summary(const struct plan_job *job)
{
    static const char *const reasons[GRAPH_FATES] = {
        [FATE_UNMATCHED] = "unlike those of the plan",
        [FATE_UNSUPPORTED] = "with nodes that a plan cannot order",
        [FATE_TEXTURES] = "in a process with textures or surfaces",
        [FATE_FAILED] = "that could not be changed",
    };
    const struct plan_request *result = &job->result;
    uint32_t rewired = result->fates[FATE_REWIRED], left = 0;
    struct text_buffer buffer;
    FILE *out = text_buffer_open(&buffer);

    for (int fate = FATE_UNMATCHED; fate < GRAPH_FATES; fate++)
        left += result->fates[fate];
    fprintf(out, "the plan rewired %u graph%s", rewired, plural(rewired));
    if (result->added_bytes)
        fprintf(out, ", with %s of added memory,", size_show(result->added_bytes).text);
    fprintf(out, " and left %u alone", left);
    for (int fate = FATE_UNMATCHED, shown = 0; fate < GRAPH_FATES; fate++)
        if (result->fates[fate])
            fprintf(out, "%s %u %s", shown++ ? "," : ":", result->fates[fate], reasons[fate]);
    if (*result->failure)
        fprintf(out, " (%s)", result->failure);
    if (result->differing_nodes)
        fprintf(out, "; %u node%s kept the program's order, for arguments unlike the plan's",
                result->differing_nodes, plural(result->differing_nodes));
    if (rewired && result->keeps_cupti)
        fputs("; CUPTI had to stay in the process, which slows its graph launches", out);
    if (result->restored)
        fprintf(out, "; %u went back to the program's order when it changed a node",
                result->restored);
    if (result->refused_updates)
        fprintf(out, "; %u update%s failed, as the new graph did not fit the plan",
                result->refused_updates, plural(result->refused_updates));
    return text_buffer_close(&buffer);
}
