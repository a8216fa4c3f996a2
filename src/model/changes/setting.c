/* Changes as users write them. */
#include <inttypes.h>
#include <string.h>

#include "base/number.h"
#include "base/text.h"
#include "base/time.h"
#include "model/changes/rewrite.h"
#include "model/select/terms.h"

enum {
    SETTINGS_LIMIT = 10000
};

#define FACTOR_LIMIT 1e6

enum value_type {
    VALUE_NONE,
    VALUE_INTEGER,
    VALUE_DURATION,
    VALUE_FACTOR,
    VALUE_WORKER_KIND,
    VALUE_STREAMS, /* whose commas make no list */
};

enum selects {
    SELECTS_NOTHING,
    SELECTS_OPS,
    SELECTS_ANYTHING,
};

static const struct syntax {
    const char *option, *example;
    enum selects selects;
    enum value_type type;
    int64_t low, high;
} syntaxes[CHANGE_KINDS] = {
    [CHANGE_STREAMS] = {"--streams", "4", SELECTS_NOTHING, VALUE_INTEGER, 1, 4096},
    [CHANGE_MERGE] = {"--merge", "13,17", SELECTS_NOTHING, VALUE_STREAMS, 0, 0},
    [CHANGE_INDEPENDENT] = {"--independent", "range:branch", SELECTS_OPS, VALUE_NONE, 0, 0},
    [CHANGE_DELAY] = {"--delay", "range:backward=1ms", SELECTS_ANYTHING, VALUE_DURATION, 0, 0},
    [CHANGE_SCALE] = {"--scale", "'kernel:*gemm*=0.5'", SELECTS_ANYTHING, VALUE_FACTOR, 0, 0},
    [CHANGE_GRAPH] = {"--graph", "", SELECTS_NOTHING, VALUE_NONE, 0, 0},
    [CHANGE_WORKERS] = {"--workers", "2", SELECTS_NOTHING, VALUE_INTEGER, 1, 256},
    [CHANGE_AS] = {"--as", "processes", SELECTS_NOTHING, VALUE_WORKER_KIND, 0, 0},
    [CHANGE_DEVICES] = {"--devices", "2", SELECTS_NOTHING, VALUE_INTEGER, 1, 256},
    [CHANGE_QUEUES] = {"--queues", "32", SELECTS_NOTHING, VALUE_INTEGER, 1, MOST_QUEUES},
    [CHANGE_PRIORITY] = {"--priority", "stream:13=-1", SELECTS_OPS, VALUE_INTEGER, -100, 100},
    [CHANGE_DROP_SYNC] = {"--drop-sync", "call:cudaStreamSynchronize", SELECTS_ANYTHING, VALUE_NONE,
                          0, 0},
    [CHANGE_PIN] = {"--pin", "sql:pageable", SELECTS_ANYTHING, VALUE_NONE, 0, 0},
    [CHANGE_NO_PDL] = {"--no-pdl", "", SELECTS_NOTHING, VALUE_NONE, 0, 0},
};

static const char *const worker_kind_names[WORKER_KINDS] = {"threads", "gil-threads", "processes"};

const char *change_option(enum change_kind kind)
{
    return syntaxes[kind].option;
}

static int value_parse(struct value *value, const struct syntax *syntax, const char *text,
                       struct error *err)
{
    struct stream_name name;

    switch (syntax->type) {
    case VALUE_INTEGER:
        if (integer_parse(text, syntax->low, syntax->high, &value->number))
            return 0;
        return error_set(err, STATUS_INPUT,
                         "'%s' is not a whole number from %" PRId64 " to %" PRId64, text,
                         syntax->low, syntax->high);
    case VALUE_DURATION:
        return duration_parse(text, &value->number, err);
    case VALUE_FACTOR:
        if (real_parse(text, 0, FACTOR_LIMIT, &value->factor))
            return 0;
        return error_set(err, STATUS_INPUT, "'%s' is not a factor from 0 to %.0f", text,
                         FACTOR_LIMIT);
    case VALUE_WORKER_KIND:
        for (value->number = 0; value->number < WORKER_KINDS; value->number++)
            if (!strcmp(text, worker_kind_names[value->number]))
                return 0;
        return error_set(err, STATUS_INPUT, "'%s' is not threads, gil-threads or processes", text);
    case VALUE_STREAMS:
        return stream_name_parse(&name, text, err);
    default:
        return 0;
    }
}

struct value change_value(const struct change *change)
{
    struct value value = {0};

    value_parse(&value, &syntaxes[change->kind], change->value, &(struct error){0});
    return value;
}

static int values_check(const struct syntax *syntax, const char *list, struct error *err)
{
    char *copy = strdup(list), *rest = copy;
    int rc = copy ? 0 : error_memory(err);

    while (!rc && rest)
        rc = value_parse(&(struct value){0}, syntax, strsep(&rest, ","), err);
    free(copy);
    if (!rc && syntax->type == VALUE_STREAMS && !strchr(list, ','))
        return error_set(err, STATUS_INPUT, "it takes two streams or more, as in %s",
                         syntax->example);
    return rc;
}

/* A selector may hold equals signs, and no value does. */
static int change_parse(struct change *change, const char *argument, struct error *err)
{
    const struct syntax *syntax = &syntaxes[change->kind];
    const char *value = syntax->type ? argument : NULL;
    bool names_host = false;

    if (!syntax->selects && !syntax->type)
        return 0;
    if (!argument || (syntax->selects && syntax->type && !(value = strrchr(argument, '='))))
        return error_set(err, STATUS_INPUT, "it needs a value, as in %s %s", syntax->option,
                         syntax->example);
    if (syntax->selects) {
        change->selector = value ? strndup(argument, value++ - argument) : strdup(argument);
        if (!change->selector)
            return error_memory(err);
        if (selector_check(change->selector, &names_host, err))
            return -1;
    }
    if (names_host && syntax->selects == SELECTS_OPS)
        return error_set(err, STATUS_INPUT, "it applies to work on the GPU, not to '%s'",
                         change->selector);
    if (value && !(change->value = strdup(value)))
        return error_memory(err);
    return value ? values_check(syntax, value, err) : 0;
}

const struct change *setting_find(const struct setting *setting, enum change_kind kind)
{
    array_each (change, &setting->changes)
        if (change->kind == kind)
            return change;
    return NULL;
}

static void change_free(struct change *change)
{
    free(change->selector);
    free(change->value);
}

int setting_add(struct setting *setting, enum change_kind kind, const char *argument,
                struct error *err)
{
    const struct syntax *syntax = &syntaxes[kind];
    struct change change = {.kind = kind};
    bool repeatable = syntax->selects || syntax->type == VALUE_STREAMS;
    int rc = !repeatable && setting_find(setting, kind)
                 ? error_set(err, STATUS_INPUT, "it may be given only once")
                 : change_parse(&change, argument, err);

    if (!rc && array_push(&setting->changes, change))
        rc = error_memory(err);
    if (rc) {
        change_free(&change);
        error_prefix(err, "%s", syntax->option);
    }
    return rc;
}

static size_t values_count(const struct change *change)
{
    size_t count = 1;

    if (change->value && syntaxes[change->kind].type != VALUE_STREAMS)
        for (const char *at = change->value; *at; at++)
            count += *at == ',';
    return count;
}

int setting_check_single(const struct setting *setting, struct error *err)
{
    array_each (change, &setting->changes)
        if (values_count(change) > 1)
            return error_set(err, STATUS_INPUT, "%s takes one value here; `weir sweep` tries lists",
                             change_option(change->kind));
    return 0;
}

/* Appends CHANGE to SETTING, with only its value at INDEX. */
static int change_pick(struct setting *setting, const struct change *change, size_t index)
{
    struct change picked = {.kind = change->kind};
    const char *value = change->value;

    for (; value && index; index--)
        value += strcspn(value, ",") + 1;
    if (value)
        picked.value =
            values_count(change) > 1 ? strndup(value, strcspn(value, ",")) : strdup(value);
    if (change->selector)
        picked.selector = strdup(change->selector);
    if ((value && !picked.value) || (change->selector && !picked.selector) ||
        array_push(&setting->changes, picked)) {
        change_free(&picked);
        return -1;
    }
    return 0;
}

int setting_expand(const struct setting *setting, setting_array *settings, struct error *err)
{
    size_t total = 1;

    array_each (change, &setting->changes)
        if ((total *= values_count(change)) > SETTINGS_LIMIT)
            return error_set(err, STATUS_INPUT, "the lists make more than %d settings",
                             SETTINGS_LIMIT);
    for (size_t i = 0; i < total; i++) {
        size_t rest = i; /* the fraction i / total has one digit for each list */

        if (array_push(settings, (struct setting){0}))
            return error_memory(err);
        array_each (change, &setting->changes) {
            rest = rest % total * values_count(change);
            if (change_pick(&settings->items[settings->count - 1], change, rest / total))
                return error_memory(err);
        }
    }
    return 0;
}

static int change_print(FILE *out, const struct change *change)
{
    char *argument;

    fputs(change_option(change->kind), out);
    if (!change->selector && !change->value)
        return 0;
    if (asprintf(&argument, "%s%s%s", change->selector ? change->selector : "",
                 change->selector && change->value ? "=" : "",
                 change->value ? change->value : "") < 0)
        return -1;
    fputc(' ', out);
    text_print_quoted(out, argument);
    free(argument);
    return 0;
}

char *setting_text(const struct setting *setting)
{
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    int rc = 0;

    if (!out)
        return NULL;
    array_each (change, &setting->changes) {
        if (change != setting->changes.items)
            fputc(' ', out);
        rc |= change_print(out, change);
    }
    if (fclose(out) || rc) {
        free(text);
        return NULL;
    }
    return text;
}

void setting_free(struct setting *setting)
{
    array_each (change, &setting->changes)
        change_free(change);
    array_free(&setting->changes);
    array_free(&setting->relocatable);
}

void settings_free(setting_array *settings)
{
    array_each (setting, settings)
        setting_free(setting);
    array_free(settings);
}
