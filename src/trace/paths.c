#include "trace/paths.h"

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

bool function_matches(const char *pattern, const char *function)
{
    char *name = text_copy_bytes(function, strcspn(function, "("));
    bool matches = text_matches(pattern, function) || tail_matches(pattern, name, ".: ");

    free(name);
    return matches;
}
