#include "report/format/site.h"

#include <ctype.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/number.h"
#include "base/text.h"
#include "report/format/shorten.h"
#include "trace/paths.h"

#define BACKWARD_PREFIX "autograd::engine::evaluate_function: "

enum {
    FUNCTION_WIDTH = 44,
    SOURCE_WIDTH = 88,
};

struct sentence frame_show(const struct trace *trace, uint32_t index)
{
    const struct stack_frame *frame = &trace->frames.items[index];
    const char *function = trace_name(trace, frame->function);
    struct sentence text = {0};

    if (frame->file)
        sentence_add(&text, "%s", name_cut(file_tail(trace, frame->file), SHORT_NAME_WIDTH).text);
    if (frame->line)
        sentence_add(&text, ":%u", frame->line);
    if (text_starts(function, BACKWARD_PREFIX))
        function += strlen(BACKWARD_PREFIX);
    if (*function && strcmp(function, "<module>") != 0)
        sentence_add(
            &text, "%s%s", frame->file ? " in " : "",
            (strchr(function, '(') ? name_shorten : name_cut)(function, FUNCTION_WIDTH).text);
    return text;
}

struct sentence site_show(const struct trace *trace, struct site site)
{
    struct sentence text = {0};

    if (site.frame != NONE)
        sentence_add(&text, "at %s", frame_show(trace, site.frame).text);
    if (site.library != NONE)
        sentence_add(&text, ", through %s", frame_show(trace, site.library).text);
    if (site.operation != NONE)
        sentence_add(&text, text.length ? " (%s)" : "in %s",
                     frame_show(trace, site.operation).text);
    return text;
}

static bool is_recorded_here(const struct trace *trace)
{
    char host[HOST_NAME_MAX + 1] = "";
    const char *producer = trace_meta(trace, META_PRODUCER);

    gethostname(host, sizeof host - 1);
    array_each (process, &trace->processes)
        if (producer && !strcmp(producer, "record") &&
            !strcmp(trace_name(trace, process->host), host))
            return true;
    return false;
}

/* A trace may name any file, so only source files are opened. NULL if PATH is newer than TRACE. */
static FILE *source_open(const struct trace *trace, const char *path)
{
    static const char *const sources[] = {"/*.py", "/*.c", "/*.cc", "/*.cpp", "/*.cu", "/*.cuh"};
    int64_t origin_ns;
    struct stat file;

    if (!IS_LISTED(sources, path) || !is_recorded_here(trace) ||
        !integer_parse(trace_meta(trace, META_ORIGIN_NS) ?: "", 0, INT64_MAX, &origin_ns) ||
        stat(path, &file) || !S_ISREG(file.st_mode) || file.st_ctime > origin_ns / NS_PER_S ||
        file.st_ctime * NS_PER_S + file.st_ctim.tv_nsec > origin_ns)
        return NULL;
    return fopen(path, "re");
}

struct sentence frame_source(const struct trace *trace, uint32_t index)
{
    const struct stack_frame *frame = &trace->frames.items[index];
    FILE *in = frame->line ? source_open(trace, trace_name(trace, frame->file)) : NULL;
    struct sentence text = {0};
    char *line = NULL;
    size_t room;
    ssize_t size = 0;

    for (uint32_t i = 0; in && size >= 0 && i < frame->line; i++)
        size = getline(&line, &room, in);
    while (size > 0 && isspace((unsigned char)line[size - 1]))
        size--;
    if (size > 0) {
        char *repaired = utf8_repair(line, size);

        sentence_add(&text, "%s", name_cut(repaired + strspn(repaired, " \t"), SOURCE_WIDTH).text);
        free(repaired);
    }
    if (in)
        fclose(in);
    free(line);
    return text;
}

static void name_write(struct json *json, const char *key, const struct trace *trace, uint32_t name)
{
    json_string(json, key, name ? trace_name(trace, name) : NULL);
}

static void frame_write(struct json *json, const struct trace *trace, uint32_t index)
{
    struct stack_frame frame = index == NONE ? (struct stack_frame){0} : trace->frames.items[index];

    name_write(json, "file", trace, frame.file);
    if (frame.line)
        json_integer(json, "line", frame.line);
    else
        json_string(json, "line", NULL);
    name_write(json, "function", trace, frame.function);
}

void json_site(struct json *json, const struct trace *trace, struct site site)
{
    const struct stack_frame *frames = trace->frames.items;

    frame_write(json, trace, site.frame);
    json_boolean(json, "user", site.frame != NONE && frames[site.frame].kind == FRAME_USER);
    if (site.library == NONE) {
        json_string(json, "library", NULL);
    } else {
        json_open_object(json, "library");
        frame_write(json, trace, site.library);
        json_close_object(json);
    }
    name_write(json, "operator", trace,
               site.operation == NONE ? 0 : frames[site.operation].function);
}
