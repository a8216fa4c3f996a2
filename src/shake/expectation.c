#include "shake/expectation.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/number.h"

struct span {
    const char *at, *end;
};

static bool in_word(char character)
{
    return isalnum((unsigned char)character) || (character && strchr("._+-", character));
}

/* Takes LINE's next field off it. *BEFORE gets the text that stood before; at the end, the rest. */
static bool field_take(struct span *line, struct span *before, struct span *field)
{
    *before = *line;
    while (line->at < line->end) {
        bool has_digit = false;

        field->at = line->at;
        for (; line->at < line->end && in_word(*line->at); line->at++)
            has_digit = has_digit || isdigit((unsigned char)*line->at);
        field->end = line->at;
        if (has_digit) {
            before->end = field->at;
            return true;
        }
        line->at += field->at == field->end;
    }
    return false;
}

static uint64_t field_bit(uint32_t field)
{
    return UINT64_C(1) << MIN(field, 63);
}

static bool spans_equal(struct span a, struct span b)
{
    return a.end - a.at == b.end - b.at && !memcmp(a.at, b.at, a.end - a.at);
}

static struct span span_of(const char *text)
{
    return (struct span){text, text + strlen(text)};
}

/* Delays change times, also those that undisturbed runs happen to agree on. REST follows FIELD.
 * Returns the end of its unit, or NULL if it is no timing. */
static const char *timing_end(struct span field, struct span rest)
{
    static const char *const units[] = {"ns", "us", "µs", "ms", "s", "sec", "secs", "seconds"};
    struct span unit = {field.at + strspn(field.at, "0123456789.+-"), rest.end};

    if (unit.at == field.at || unit.at > field.end)
        return NULL;
    unit.at += unit.at == field.end && unit.at < unit.end && *unit.at == ' ';
    unit.end = unit.at;
    while (unit.end < rest.end && (isalpha((unsigned char)*unit.end) || *unit.end & 0x80))
        unit.end++;
    for (size_t i = 0; i < LENGTH(units); i++)
        if (spans_equal(unit, span_of(units[i])))
            return unit.end;

    /* Such as 12 tokens/s. */
    bool is_rate = rest.end - unit.end >= 2 && !memcmp(unit.end, "/s", 2) &&
                   (rest.end - unit.end == 2 || !isalpha((unsigned char)unit.end[2]));

    return is_rate ? unit.end : NULL;
}

static uint64_t timings_of(struct span line)
{
    struct span before, field;
    uint64_t timings = 0;

    for (uint32_t i = 0; field_take(&line, &before, &field); i++)
        timings |= timing_end(field, line) ? field_bit(i) : 0;
    return timings;
}

/* What goes with the size of a number is left out: a timing's unit, and padding, for which pytest
 * uses `=`. */
static uint64_t form_of(struct span line)
{
    struct span before, field;
    uint64_t form = 0;

    for (bool more = true; more; form = hash_mix(form + 1)) {
        more = field_take(&line, &before, &field);
        for (; before.at < before.end; before.at++)
            form = strchr(" =", *before.at) ? form : hash_mix(form ^ (unsigned char)*before.at);

        const char *unit_end = more ? timing_end(field, line) : NULL;

        line.at = unit_end && unit_end > line.at ? unit_end : line.at;
    }
    return form;
}

/* The fields in which two lines of one form differ. */
static uint64_t fields_compare(struct span a, struct span b)
{
    struct span before, from_a, from_b;
    uint64_t differing = 0;

    for (uint32_t i = 0; field_take(&a, &before, &from_a) && field_take(&b, &before, &from_b); i++)
        differing |= spans_equal(from_a, from_b) ? 0 : field_bit(i);
    return differing;
}

struct reading {
    const char *rest;
    struct map turns; /* of each form so far */
    struct span line;
    uint64_t form;
    uint32_t turn;
    struct expected_line *match; /* or NULL */
    uint64_t differing;
};

/* Returns 1 for a line, 0 at the end, or -1 when out of memory. */
static int line_read(struct reading *reading, struct expectation *expectation)
{
    if (!*reading->rest)
        return 0;
    reading->line = (struct span){reading->rest, strchrnul(reading->rest, '\n')};
    reading->rest = reading->line.end + (*reading->line.end == '\n');
    reading->form = form_of(reading->line);
    reading->turn = map_get(&reading->turns, reading->form, 0) + 1; /* NONE wraps to 0 */

    uint32_t place = map_get(&expectation->places, reading->form, reading->turn);

    reading->match = place == NONE ? NULL : &expectation->lines.items[place];
    if (reading->match) {
        reading->match->seen_in = expectation->readings;
        reading->differing = fields_compare(
            reading->line, span_of(names_get(&expectation->names, reading->match->text)));
    }
    return map_put(&reading->turns, reading->form, 0, reading->turn) ? -1 : 1;
}

static int line_add(struct expectation *expectation, const struct reading *reading)
{
    struct span line = reading->line;
    struct expected_line added = {
        .text = names_add_bytes(&expectation->names, line.at, line.end - line.at),
        .varying = timings_of(line),
        .runs = 1,
    };

    if (added.text == NONE || array_push(&expectation->lines, added))
        return -1;
    return map_put(&expectation->places, reading->form, reading->turn,
                   expectation->lines.count - 1);
}

int expectation_learn(struct expectation *expectation, const char *output)
{
    struct reading reading = {.rest = output};
    uint32_t known = expectation->lines.count;
    int rc;

    while ((rc = line_read(&reading, expectation)) > 0) {
        if (reading.match) {
            reading.match->varying |= reading.differing;
            reading.match->runs++;
        } else if ((rc = line_add(expectation, &reading))) {
            break;
        }
    }
    if (expectation->runs++)
        expectation->novel_lines = MAX(expectation->novel_lines, expectation->lines.count - known);
    map_free(&reading.turns);
    return rc;
}

static void span_copy(char text[256], struct span span)
{
    snprintf(text, 256, "%.*s", (int)MIN(span.end - span.at, 255), span.at);
}

int expectation_check(struct expectation *expectation, const char *output,
                      struct deviation *deviation)
{
    struct reading reading = {.rest = output};
    uint32_t novel = 0;
    int rc;

    *deviation = (struct deviation){0};
    expectation->readings++;
    while ((rc = line_read(&reading, expectation)) > 0) {
        if (reading.match && reading.differing & ~reading.match->varying) {
            span_copy(deviation->expected,
                      span_of(names_get(&expectation->names, reading.match->text)));
            span_copy(deviation->printed, reading.line);
            break;
        }
        if (!reading.match && novel++ == expectation->novel_lines)
            span_copy(deviation->printed, reading.line);
    }
    map_free(&reading.turns);
    if (rc)
        return rc;
    array_each (line, &expectation->lines) {
        if (line->runs == expectation->runs && line->seen_in != expectation->readings) {
            span_copy(deviation->expected, span_of(names_get(&expectation->names, line->text)));
            return 1;
        }
    }
    return novel > expectation->novel_lines;
}

bool expectation_ignores(const struct expectation *expectation, const struct expected_line *line,
                         char shown[256])
{
    struct span rest = span_of(names_get(&expectation->names, line->text)), before, field;
    bool more = true;

    *shown = '\0';
    for (uint32_t i = 0; more; i++) {
        size_t used = strlen(shown);

        more = field_take(&rest, &before, &field);
        if (!more || line->varying & field_bit(i))
            field = span_of(more ? "*" : "");
        snprintf(shown + used, 256 - used, "%.*s%.*s", (int)(before.end - before.at), before.at,
                 (int)(field.end - field.at), field.at);
    }
    return line->varying || line->runs < expectation->runs;
}

void expectation_free(struct expectation *expectation)
{
    names_free(&expectation->names);
    map_free(&expectation->places);
    array_free(&expectation->lines);
}
