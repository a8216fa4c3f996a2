#include "model/graph/select/terms.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/number.h"
#include "base/text.h"

const char *const term_prefixes[] = {"kernel:", "range:", "stream:", "device:",
                                     "rank:",   "call:",  "host",    "comm",
                                     "sql:",    "at:",    "func:",   "operator:"};

static const char *spaces_skip(const char *text)
{
    return text + strspn(text, " ");
}

/* Whether nothing follows the prefix of such a term. */
static bool is_word(enum term_kind kind)
{
    return kind == TERM_HOST || kind == TERM_COMM;
}

/* The kind of the term that TEXT starts with, or TERM_KINDS. */
static enum term_kind kind_at(const char *text)
{
    enum term_kind kind = 0;

    while (kind < TERM_KINDS &&
           strncasecmp(text, term_prefixes[kind], strlen(term_prefixes[kind])) != 0)
        kind++;
    if (!is_word(kind))
        return kind;

    char next = *spaces_skip(text + strlen(term_prefixes[kind]));

    return !next || next == '&' ? kind : TERM_KINDS;
}

/* C++ names and SQL have ampersands of their own, so one joins only where a term follows it. */
static char *separator_find(char *text)
{
    char *separator = strchr(text, '&');

    while (separator && kind_at(spaces_skip(separator + 1)) == TERM_KINDS)
        separator = strchr(separator + 1, '&');
    return separator;
}

static int term_parse(struct term *term, const char *text, struct error *err)
{
    term->kind = kind_at(text);
    if (term->kind == TERM_KINDS)
        return error_set(err, STATUS_INPUT,
                         "'%s' is not a selector; write kernel:GLOB, range:GLOB, at:FILE:LINE, "
                         "func:GLOB, operator:GLOB, stream:ID, device:N, rank:N, call:GLOB, host, "
                         "comm or sql:CONDITION, joined by &",
                         text);
    term->text = text + strlen(term_prefixes[term->kind]);
    if (is_word(term->kind))
        return *term->text ? error_set(err, STATUS_INPUT, "no selector follows & in '%s'", text)
                           : 0;
    if (!*term->text)
        return error_set(err, STATUS_INPUT, "nothing follows '%s'", text);
    if (term->kind == TERM_STREAM)
        return stream_name_parse(&term->stream, term->text, err);
    if ((term->kind == TERM_DEVICE || term->kind == TERM_RANK) &&
        !integer_parse(term->text, 0, INT32_MAX, &term->number))
        return error_set(err, STATUS_INPUT, "'%s' needs a whole number from 0", text);
    return 0;
}

int terms_parse(struct terms *terms, const char *selector, struct error *err)
{
    char *text = terms->buffer = text_copy(selector);

    while (text) {
        char *separator = separator_find(text);
        struct term term = {0};

        for (char *end = separator; end && end >= text && (end == separator || *end == ' '); end--)
            *end = '\0';
        if (term_parse(&term, spaces_skip(text), err))
            return -1;
        array_push(&terms->list, term);
        terms->has[term.kind] = true;
        text = separator ? separator + 1 : NULL;
    }
    return 0;
}

void terms_free(struct terms *terms)
{
    array_free(&terms->list);
    free(terms->buffer);
    *terms = (struct terms){0};
}

static bool part_parse(const char *text, int64_t *number, bool *any)
{
    *any = !strcmp(text, "*");
    return *any || integer_parse(text, INT64_MIN, INT64_MAX, number);
}

int stream_name_parse(struct stream_name *name, const char *text, struct error *err)
{
    char copy[80], *id = copy;
    bool valid = snprintf(copy, sizeof copy, "%s", text) < (int)sizeof copy;

    *name = (struct stream_name){.any_pid = true, .any_ordinal = true, .bare = !strchr(copy, '/')};
    if (!name->bare) {
        const char *pid = strsep(&id, "/"), *ordinal = strsep(&id, "/");

        valid = valid && id && part_parse(pid, &name->pid, &name->any_pid) &&
                part_parse(ordinal, &name->ordinal, &name->any_ordinal);
    }
    if (!valid || !integer_parse(id, INT64_MIN, INT64_MAX, &name->id))
        return error_set(err, STATUS_INPUT, "'%s' is not a stream; write ID or PID/DEVICE/ID",
                         text);
    return 0;
}

static int64_t device_pid(const struct trace *trace, const struct device *device)
{
    return trace->processes.items[device->process].pid;
}

bool stream_name_matches(const struct stream_name *name, const struct trace *trace, uint32_t stream)
{
    const struct device *device = trace_stream_device(trace, stream);

    return trace->streams.items[stream].id == name->id &&
           (name->any_ordinal || device->ordinal == name->ordinal) &&
           (name->any_pid || device_pid(trace, device) == name->pid);
}

int stream_name_check(const struct stream_name *name, const struct trace *trace, struct error *err)
{
    const struct device *first = NULL;

    for (uint32_t i = 0; name->bare && i < trace->streams.count; i++) {
        const struct device *device = trace_stream_device(trace, i);

        if (!stream_name_matches(name, trace, i))
            continue;
        if (first && device != first)
            return error_set(err, STATUS_INPUT,
                             "several processes or devices have a stream %" PRId64
                             "; write PID/DEVICE/ID, such as %" PRId64 "/%d/%" PRId64 " or %" PRId64
                             "/%d/%" PRId64 ", or */*/%" PRId64 " for all",
                             name->id, device_pid(trace, first), first->ordinal, name->id,
                             device_pid(trace, device), device->ordinal, name->id, name->id);
        first = device;
    }
    return 0;
}
