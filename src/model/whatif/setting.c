/* Parses, expands and prints settings. The syntax of each what-if comes from its row in
 * whatif.def, so nothing here names one. */
#include <inttypes.h>
#include <string.h>

#include "base/number.h"
#include "base/text.h"
#include "base/time.h"
#include "model/graph/select.h"
#include "model/graph/select/terms.h"
#include "model/whatif/change.h"

enum {
    SETTINGS_LIMIT = 10000
};

#define FACTOR_LIMIT 1e6

static int word_parse(int64_t *index, const struct change_type *type, const char *text,
                      struct error *err)
{
    char choices[256] = "";
    size_t count = 0;

    for (; count < LENGTH(type->words) && type->words[count]; count++) {
        *index = (int64_t)count;
        if (!strcasecmp(text, type->words[count]))
            return 0;
    }
    for (size_t i = 0, size = 0; i < count && size < sizeof choices; i++)
        size += snprintf(choices + size, sizeof choices - size, "%s%s",
                         !i              ? ""
                         : i + 1 < count ? ", "
                                         : " or ",
                         type->words[i]);
    return error_set(err, STATUS_INPUT, "'%s' is not %s", text, choices);
}

/* Sets the number or the factor of CHANGE from TEXT, which is one value. */
static int value_parse(struct change *change, const char *text, struct error *err)
{
    const struct change_type *type = &change_types[change->kind];

    switch (type->value) {
    case VALUE_INTEGER:
        if (integer_parse(text, type->low, type->high, &change->number))
            return 0;
        return error_set(err, STATUS_INPUT,
                         "'%s' is not a whole number from %" PRId64 " to %" PRId64, text, type->low,
                         type->high);
    case VALUE_DURATION:
        return duration_parse(text, &change->number, err);
    case VALUE_FACTOR:
        if (ratio_parse(text, 0, FACTOR_LIMIT, &change->factor))
            return 0;
        return error_set(err, STATUS_INPUT,
                         "'%s' is not a factor from 0 to %.0f, such as 0.5, 0.5x or 50%%", text,
                         FACTOR_LIMIT);
    case VALUE_WORD:
        return word_parse(&change->number, type, text, err);
    default:
        assert(type->value == VALUE_STREAMS);
        return stream_name_parse(&(struct stream_name){0}, text, err);
    }
}

/* Checks each of the values that CHANGE lists. */
static int list_parse(struct change *change, struct error *err)
{
    const struct change_type *type = &change_types[change->kind];
    char *copy = text_copy(change->value), *rest = copy;
    uint32_t count = 0;
    int rc = 0;

    for (; !rc && rest; count++)
        rc = value_parse(change, strsep(&rest, ","), err);
    free(copy);
    if (type->value != VALUE_STREAMS)
        change->list_length = count;
    else if (!rc && count < 2)
        return error_set(err, STATUS_INPUT, "it takes two streams or more, as in %s",
                         type->example);
    return rc;
}

/* A selector may hold equals signs, and no value does. */
static int change_parse(struct change *change, const char *argument, struct error *err)
{
    const struct change_type *type = &change_types[change->kind];
    const char *value = type->value ? argument : NULL;
    bool names_host = false;

    assert(!type->argument == (!type->selects && !type->value));
    if (!type->argument)
        return 0;
    if (!argument || (type->selects && type->value && !(value = strrchr(argument, '='))))
        return error_set(err, STATUS_INPUT, "it needs a value, as in %s %s", type->option,
                         type->example);
    if (type->selects) {
        change->selector =
            value ? text_copy_bytes(argument, value++ - argument) : text_copy(argument);
        if (selector_check(change->selector, &names_host, err))
            return -1;
    }
    if (names_host && type->selects == SELECTS_OPS)
        return error_set(err, STATUS_INPUT, "it applies to work on the GPU, not to '%s'",
                         change->selector);
    if (!value)
        return 0;
    change->value = text_copy(value);
    return list_parse(change, err);
}

static void change_free(struct change *change)
{
    free(change->selector);
    free(change->value);
}

int setting_add(struct setting *setting, enum change_kind kind, const char *argument,
                struct error *err)
{
    const struct change_type *type = &change_types[kind];
    struct change change = {.kind = kind, .list_length = 1};
    bool repeatable = type->selects || type->value == VALUE_STREAMS;
    int rc = !repeatable && setting_find(setting, kind)
                 ? error_set(err, STATUS_INPUT, "it may be given only once")
                 : change_parse(&change, argument, err);

    if (rc) {
        change_free(&change);
        error_prefix(err, "%s", type->option);
    } else {
        array_push(&setting->changes, change);
    }
    return rc;
}

/* A copy of CHANGE that has only its value at INDEX. */
static struct change change_pick(const struct change *change, size_t index)
{
    struct change picked = *change;
    const char *value = change->value;

    picked.selector = change->selector ? text_copy(change->selector) : NULL;
    if (change->list_length == 1) {
        picked.value = value ? text_copy(value) : NULL;
        return picked;
    }
    while (index--)
        value += strcspn(value, ",") + 1;
    picked.value = text_copy_bytes(value, strcspn(value, ","));
    list_parse(&picked, &(struct error){0}); /* setting_add() has accepted it */
    return picked;
}

int setting_expand(const struct setting *setting, setting_array *settings, struct error *err)
{
    size_t total = 1;

    array_each (change, &setting->changes)
        if ((total *= change->list_length) > SETTINGS_LIMIT)
            return error_set(err, STATUS_INPUT, "the lists make more than %d settings",
                             SETTINGS_LIMIT);
    for (size_t i = 0; i < total; i++) {
        struct setting expanded = {0};
        size_t rest = i; /* the fraction i / total has one digit for each list */

        array_each (change, &setting->changes) {
            rest = rest % total * change->list_length;
            array_push(&expanded.changes, change_pick(change, rest / total));
        }
        array_push(settings, expanded);
    }
    return 0;
}

char *setting_text(const struct setting *setting)
{
    struct text_buffer buffer;
    FILE *out = text_buffer_open(&buffer);

    array_each (change, &setting->changes) {
        char *argument =
            text_format("%s%s%s", change->selector ?: "",
                        change->selector && change->value ? "=" : "", change->value ?: "");

        fprintf(out, "%s%s", change == setting->changes.items ? "" : " ",
                change_types[change->kind].option);
        if (*argument) {
            fputc(' ', out);
            text_print_quoted(out, argument);
        }
        free(argument);
    }
    return text_buffer_close(&buffer);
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
