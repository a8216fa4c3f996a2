/* Reading any trace that a user names, and keeping outputs off it. */
#include <string.h>

#include "base/text.h"
#include "cli/cli.h"
#include "model/steps.h"
#include "trace/import/import.h"
#include "trace/store.h"

/* Whether the steps were found in the order of the kernels, and not by a range. */
static bool steps_are_guessed(const struct trace *trace)
{
    uint32_t name = trace->steps.items[0].name;

    array_each (range, &trace->annotations)
        if (range->name == name)
            return false;
    return !strcmp(trace_name(trace, name), PERIOD_NAME);
}

struct trace *cli_read_trace(const char *path, const char *step, struct warnings *warnings,
                             struct error *err)
{
    struct trace *trace = trace_is_stored(path)
                              ? trace_load(path, err)
                              : trace_import((const char *[]){path, NULL}, warnings, err);

    if (!trace)
        return NULL;
    if (!step && trace->steps.count && steps_are_guessed(trace))
        warnings_add(warnings,
                     "the steps of %s were found in the order of its kernels; if they are wrong, "
                     "name a range, kernel or call with --step",
                     path);
    if ((step || !trace->steps.count) && steps_find(trace, step, warnings, err)) {
        error_prefix(err, "%s", path);
        trace_free(trace);
        return NULL;
    }
    if (trace_meta(trace, META_CUT))
        warnings_add(warnings, "%s was cut short: %s", path, trace_meta(trace, META_CUT));
    return trace;
}

struct outfile *cli_output_open(const char *path, const char *const *inputs, struct error *err)
{
    /* A page is no profile, even where it lies in a folder of them. */
    bool page = text_ends(path, ".html") || text_ends(path, ".htm");

    for (const char *const *input = inputs; !page && *input; input++) {
        const char *named[] = {strcmp(*input, "-") != 0 ? *input : "/dev/stdin", NULL};
        struct import_files files;
        bool failed = import_files_list(&files, named, err) ||
                      outfile_check(path, (const char *const *)files.paths.items, err);

        import_files_free(&files);
        if (failed)
            return NULL;
    }
    return outfile_open(path, inputs, err);
}
