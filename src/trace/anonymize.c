#include "trace/anonymize.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"

/* Takes TEXT, and returns it with WITH for each PART that is not in the middle of a word. */
static char *parts_replace(char *text, const char *part, const char *with)
{
    struct text_buffer buffer;
    FILE *out = text_buffer_open(&buffer);
    size_t size = strlen(part);

    for (const char *at = text; *at;) {
        bool found = size && text_starts(at, part) &&
                     (at == text || !isalnum((unsigned char)at[-1])) &&
                     (part[size - 1] == '/' || !isalnum((unsigned char)at[size]));

        fwrite(found ? with : at, 1, found ? strlen(with) : 1, out);
        at += found ? size : 1;
    }
    free(text);
    return text_buffer_close(&buffer);
}

/* A word is taken for a path if it starts with a slash, or if its last part has an extension. */
static char *paths_shorten(const char *text)
{
    struct text_buffer buffer;
    FILE *out = text_buffer_open(&buffer);

    while (*text) {
        size_t size = strcspn(text, " '\"`") ?: 1;
        const char *slash = memrchr(text, '/', size), *end = text + size;
        const char *dot = slash ? memchr(slash, '.', end - slash) : NULL;

        if (slash && slash + 1 < end && (*text == '/' || (dot && isalpha((unsigned char)dot[1]))))
            text = slash + 1;
        fwrite(text, 1, end - text, out);
        text = end;
    }
    return text_buffer_close(&buffer);
}

/* PyTorch and JAX name their files after the host. */
char *text_anonymize(const char *text, const struct trace *trace, const char *path)
{
    size_t size = strlen(path);

    while (size && path[size - 1] == '/')
        size--;
    while (size && path[size - 1] != '/')
        size--;

    char *folder = text_copy_bytes(path, size);
    char *local = parts_replace(text_copy(text), size > 1 ? folder : "", "");
    char *plain = paths_shorten(local);
    struct map seen = {0};

    array_each (process, &trace->processes) {
        if (map_get(&seen, process->host, 0) == NONE)
            plain = parts_replace(plain, trace_name(trace, process->host), "host");
        map_put(&seen, process->host, 0, true);
    }
    map_free(&seen);
    free(local);
    free(folder);
    return plain;
}

static void texts_anonymize(text_array *texts, const struct trace *trace, const char *path)
{
    array_each (text, texts) {
        char *plain = text_anonymize(*text, trace, path);

        free(*text);
        *text = plain;
    }
}

void warnings_anonymize(struct warnings *warnings, const struct trace *trace, const char *path)
{
    texts_anonymize(&warnings->texts, trace, path);
    texts_anonymize(&warnings->notes, trace, path);
}

enum name_use {
    USE_OTHER,  /* or none: a path if it has a slash */
    USE_SECRET, /* a host or a UUID */
    USE_TEXT,   /* a sentence or a range, with paths among its words */
    USE_KEPT,
};

/* Also makes TRACE refer to no host and no UUID, so that an import takes none for another's. */
static uint8_t *uses_find(struct trace *trace)
{
    uint8_t *uses = zeroed_new(names_count(&trace->names), sizeof *uses);
    uint32_t kept = 0;

    array_each (process, &trace->processes) {
        uses[process->host] = USE_SECRET;
        process->host = 0;
    }
    array_each (meta, &trace->meta) {
        bool is_uuid = text_starts(trace_name(trace, meta->key), META_GPU_UUID);

        uses[meta->value] = is_uuid ? USE_SECRET : USE_TEXT;
        if (!is_uuid)
            trace->meta.items[kept++] = *meta;
    }
    trace->meta.count = kept;
    array_each (anomaly, &trace->anomalies)
        uses[anomaly->detail] = USE_TEXT;
    array_each (step, &trace->steps)
        uses[step->name] = USE_KEPT;
    array_each (range, &trace->annotations)
        uses[range->name] = strstr(trace_name(trace, range->name), ".py") ? USE_TEXT : USE_KEPT;
    array_each (op, &trace->ops)
        uses[op->name] = USE_KEPT;
    array_each (call, &trace->calls)
        uses[call->name] = USE_KEPT;
    array_each (frame, &trace->frames)
        uses[frame->function] = USE_KEPT;
    array_each (device, &trace->devices)
        uses[device->name] = USE_KEPT;
    array_each (collective, &trace->collectives)
        uses[collective->group] = USE_KEPT;
    return uses;
}

static char *name_rewrite(const char *name, enum name_use use, struct names *folders)
{
    const char *slash = strrchr(name, '/');

    if (use == USE_SECRET)
        return text_format("removed %u", names_add(folders, name));
    if (use == USE_TEXT)
        return paths_shorten(name);
    if (use == USE_KEPT || !slash)
        return text_copy(name);
    return text_format("folder%u%s", names_add_bytes(folders, name, slash - name), slash);
}

void trace_anonymize(struct trace *trace)
{
    const char *cut = trace_meta(trace, META_CUT);
    char *plain_cut = cut ? text_anonymize(cut, trace, "") : NULL;
    uint32_t cut_name = cut ? names_find(&trace->names, cut) : NONE;
    uint8_t *uses = uses_find(trace);
    struct names names = {0}, folders = {0};

    for (uint32_t i = 1; i < names_count(&trace->names); i++) {
        char *text = i == cut_name ? text_copy(plain_cut)
                                   : name_rewrite(trace_name(trace, i), uses[i], &folders);

        /* Names are distinct, so one that has become another's gets its index after it. */
        while (names_add(&names, text) != i) {
            char *longer = text_format("%s (%u)", text, i);

            free(text);
            text = longer;
        }
        free(text);
    }
    names_free(&trace->names);
    trace->names = names;
    names_free(&folders);
    free(uses);
    free(plain_cut);
}
