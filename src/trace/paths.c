#include "trace/paths.h"

#include <limits.h>
#include <string.h>

#include "base/text.h"

const char *file_tail(const struct trace *trace, uint32_t file)
{
    const char *path = trace_name(trace, file), *tail = strrchr(path, '/');

    array_each (frame, &trace->frames)
        while (tail && frame->file != file && text_ends(trace_name(trace, frame->file), tail))
            tail = memrchr(path, '/', tail - path);
    return tail ? tail + 1 : path;
}

/* Whether PATTERN matches TEXT, or what follows one of SEPARATORS in it. */
static bool tail_matches(const char *pattern, const char *text, const char *separators)
{
    while (!text_matches(pattern, text))
        if (*pattern == '*' || !(text = strpbrk(text, separators)) || !*++text)
            return false;
    return true;
}

bool path_matches(const char *pattern, const char *path)
{
    return tail_matches(pattern, path, "/");
}

bool place_matches(const char *pattern, const char *path, uint32_t line)
{
    char place[PATH_MAX + sizeof ":4294967295"];

    return path_matches(pattern, path) ||
           (snprintf(place, sizeof place, "%s:%u", path, line) < (int)sizeof place &&
            path_matches(pattern, place));
}

bool qualified_name_matches(const char *pattern, const char *name)
{
    return tail_matches(pattern, name, ".: ");
}

bool function_matches(const char *pattern, const char *function)
{
    char *name = text_copy_bytes(function, strcspn(function, "("));
    bool matches = text_matches(pattern, function) || qualified_name_matches(pattern, name);

    free(name);
    return matches;
}
