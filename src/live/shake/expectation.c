#include "live/shake/expectation.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/number.h"

struct text_span {
    const char *at, *end;
};

static bool in_word(char character)
{
    return isalnum((unsigned char)character) || (character && strchr("._+-", character));
}

/* Takes LINE's next field off it. *BEFORE gets the text that stood before; at the end, the rest. */
static bool field_take(struct text_span *line, struct text_span *before, struct text_span *field)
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

static bool spans_equal(struct text_span a, struct text_span b)
{
    return a.end - a.at == b.end - b.at && !memcmp(a.at, b.at, a.end - a.at);
}

static struct text_span span_of(const char *text)
{
    return (struct text_span){text, text + strlen(text)};
}

/* Delays change times, also those that undisturbed runs happen to agree on. REST follows FIELD.
 * Returns the end of its unit, or NULL if it is no timing. */
static const char *timing_end(struct text_span field, struct text_span rest)
{
    static const char *const units[] = {"ns", "us", "µs", "ms", "s", "sec", "secs", "seconds"};
    struct text_span unit = {field.at + strspn(field.at, "0123456789.+-"), rest.end};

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

static uint64_t timings_of(struct text_span line)
{
    struct text_span before, field;
    uint64_t timings = 0;

    for (uint32_t i = 0; field_take(&line, &before, &field); i++)
        timings |= timing_end(field, line) ? field_bit(i) : 0;
    return timings;
}

/* What goes with the size of a number is left out: a timing's unit, and padding, for which pytest
 * uses `=`. */
static uint64_t form_of(struct text_span line)
{
    struct text_span before, field;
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
static uint64_t fields_compare(struct text_span a, struct text_span b)
{
    struct text_span before, from_a, from_b;
    uint64_t differing = 0;

    for (uint32_t i = 0; field_take(&a, &before, &from_a) && field_take(&b, &before, &from_b); i++)
        differing |= spans_equal(from_a, from_b) ? 0 : field_bit(i);
    return differing;
}

struct output_reader {
    const char *rest;
    struct map turns; /* of each form so far */
    struct text_span line;
    uint64_t form;
    uint32_t turn;
    struct expected_line *match; /* or NULL */
    uint64_t differing;
};

static struct text_span text_of(const struct expectation *expectation,
                                const struct expected_line *line)
{
    return span_of(names_get(&expectation->names, line->text));
}

/* Or NULL. */
static struct expected_line *line_find(const struct expectation *expectation, uint64_t form,
                                       uint32_t turn)
{
    uint32_t place = map_get(&expectation->places, form, turn);

    return place == NONE ? NULL : &expectation->lines.items[place];
}

static bool line_is_intermittent(const struct expectation *expectation,
                                 const struct expected_line *line)
{
    return line->runs < expectation->runs;
}

/* Returns false at the end. */
static bool line_read(struct output_reader *reader, struct expectation *expectation)
{
    if (!*reader->rest)
        return false;
    reader->line = (struct text_span){reader->rest, strchrnul(reader->rest, '\n')};
    reader->rest = reader->line.end + (*reader->line.end == '\n');
    reader->form = form_of(reader->line);
    reader->turn = map_get(&reader->turns, reader->form, 0) + 1; /* NONE wraps to 0 */
    reader->match = line_find(expectation, reader->form, reader->turn);
    if (reader->match) {
        reader->match->seen_in = expectation->checks;
        reader->differing = fields_compare(reader->line, text_of(expectation, reader->match));
    }
    map_put(&reader->turns, reader->form, 0, reader->turn);
    return true;
}

static void line_add(struct expectation *expectation, const struct output_reader *reader)
{
    struct text_span line = reader->line;
    struct expected_line added = {
        .text = names_add_bytes(&expectation->names, line.at, line.end - line.at),
        .turn = reader->turn,
        .form = reader->form,
        .varying = timings_of(line),
        .runs = 1,
    };

    array_push(&expectation->lines, added);
    map_put(&expectation->places, reader->form, reader->turn, expectation->lines.count - 1);
}

void expectation_learn(struct expectation *expectation, const char *output)
{
    struct output_reader reader = {.rest = output};
    uint32_t known = expectation->lines.count;

    while (line_read(&reader, expectation)) {
        if (reader.match) {
            reader.match->varying |= reader.differing;
            reader.match->runs++;
        } else {
            line_add(expectation, &reader);
        }
    }
    if (expectation->runs++)
        expectation->novel_lines = MAX(expectation->novel_lines, expectation->lines.count - known);
    map_free(&reader.turns);
}

static void span_copy(char text[256], struct text_span span)
{
    snprintf(text, 256, "%.*s", (int)MIN(span.end - span.at, 255), span.at);
}

bool expectation_check(struct expectation *expectation, const char *output,
                       struct deviation *deviation)
{
    struct output_reader reader = {.rest = output};
    uint32_t novel = 0;
    bool differs = false;

    *deviation = (struct deviation){0};
    expectation->checks++;
    while (line_read(&reader, expectation)) {
        if (reader.match && reader.differing & ~reader.match->varying) {
            span_copy(deviation->expected, text_of(expectation, reader.match));
            span_copy(deviation->printed, reader.line);
            differs = true;
            break;
        }
        if (!reader.match && novel++ == expectation->novel_lines)
            span_copy(deviation->printed, reader.line);
    }
    map_free(&reader.turns);
    if (differs)
        return true;
    array_each (line, &expectation->lines) {
        if (line->runs == expectation->runs && line->seen_in != expectation->checks) {
            span_copy(deviation->expected, text_of(expectation, line));
            return true;
        }
    }
    return novel > expectation->novel_lines;
}

static bool has_intermittent_lines(const struct expectation *expectation)
{
    array_each (line, &expectation->lines)
        if (line_is_intermittent(expectation, line))
            return true;
    return false;
}

bool expectation_varies(const struct expectation *expectation)
{
    array_each (line, &expectation->lines)
        if (line->varying & ~timings_of(text_of(expectation, line)))
            return true;
    return has_intermittent_lines(expectation);
}

/* Whether the last word of LABEL, as in "wait_ms=" or "step time: ", names a measure of pace. */
static bool label_names_time(struct text_span label)
{
    static const char *const words[] = {
        "ns",      "us",  "ms",   "sec",    "secs",  "seconds", "time",  "elapsed",    "took",
        "latency", "eta", "wait", "waited", "polls", "polled",  "speed", "throughput", "duration"};

    while (label.end > label.at && !isalpha((unsigned char)label.end[-1]))
        label.end--;

    const char *word = label.end;

    while (word > label.at && isalpha((unsigned char)word[-1]))
        word--;
    for (size_t i = 0; i < LENGTH(words); i++)
        if (strlen(words[i]) == (size_t)(label.end - word) &&
            !strncasecmp(word, words[i], label.end - word))
            return true;
    return false;
}

/* Whether any of LINE's FIELDS is not labelled as a time. */
static bool has_result_among(struct text_span line, uint64_t fields)
{
    struct text_span before, field;

    for (uint32_t i = 0; fields && field_take(&line, &before, &field); i++)
        if (fields & field_bit(i) && !label_names_time(before))
            return true;
    return false;
}

static bool span_has(struct text_span span, char character)
{
    return memchr(span.at, character, span.end - span.at);
}

/* As "[###   ] 50%" is, and any line that is redrawn with carriage returns. */
static bool is_progress_bar(struct text_span line)
{
    line.end -= line.end > line.at && line.end[-1] == '\r';
    return span_has(line, '\r') ||
           (span_has(line, '%') && (span_has(line, '[') || span_has(line, '|')));
}

/* A form that SERIAL repeats, and that RUNS print a varying number of times, is a log that is
 * written by the clock. Adds those forms to LOGS. */
static void timed_logs_find(struct map *logs, const struct expectation *runs,
                            const struct expectation *serial)
{
    array_each (line, &runs->lines)
        if (line_is_intermittent(runs, line) && line_find(serial, line->form, 1))
            map_put(logs, line->form, 0, 0);
}

static bool reports_progress(const struct map *logs, uint64_t form, struct text_span line)
{
    return map_get(logs, form, 0) != NONE || is_progress_bar(line);
}

/* The first line that every serialised run printed, and the latest checked output did not, though
 * it is not one that only serialised runs print; or NULL. With ANY, it may be. */
static const struct expected_line *missing_line_find(const struct expectation *serial,
                                                     const struct expectation *undisturbed,
                                                     const struct map *logs, bool any)
{
    array_each (line, &serial->lines) {
        const struct expected_line *usual = line_find(undisturbed, line->form, line->turn);

        if (!line_is_intermittent(serial, line) && line->seen_in != serial->checks &&
            (usual ? line_is_intermittent(undisturbed, usual) : any) &&
            !reports_progress(logs, line->form, text_of(serial, line)))
            return line;
    }
    return NULL;
}

bool expectation_check_order(struct expectation *serial, const struct expectation *undisturbed,
                             const char *output, struct deviation *deviation)
{
    struct output_reader reader = {.rest = output};
    struct map logs = {0};
    bool lines_vary = has_intermittent_lines(undisturbed), differs = false;
    uint32_t novel = 0;

    *deviation = (struct deviation){0};
    serial->checks++;
    timed_logs_find(&logs, undisturbed, serial);
    timed_logs_find(&logs, serial, serial);
    while (!differs && line_read(&reader, serial)) {
        const struct expected_line *usual = line_find(undisturbed, reader.form, reader.turn);
        bool always_printed = usual && !line_is_intermittent(undisturbed, usual);

        if (reports_progress(&logs, reader.form, reader.line))
            continue;
        if (!reader.match) {
            if (lines_vary && !always_printed && novel++ == serial->novel_lines)
                span_copy(deviation->printed, reader.line);
        } else if (usual && has_result_among(reader.line, reader.differing & usual->varying &
                                                              ~reader.match->varying)) {
            span_copy(deviation->expected, text_of(serial, reader.match));
            span_copy(deviation->printed, reader.line);
            differs = true;
        }
    }
    if (!differs) {
        bool has_novel = novel > serial->novel_lines;
        const struct expected_line *missing =
            missing_line_find(serial, undisturbed, &logs, has_novel);

        if (missing)
            span_copy(deviation->expected, text_of(serial, missing));
        differs = has_novel || missing;
    }
    map_free(&reader.turns);
    map_free(&logs);
    return differs;
}

/* The first line that all runs of A printed, and of whose form B has none; or NULL. */
static const struct expected_line *own_line_find(const struct expectation *a,
                                                 const struct expectation *b)
{
    array_each (line, &a->lines)
        if (!line_is_intermittent(a, line) && !line_find(b, line->form, 0) &&
            !is_progress_bar(text_of(a, line)))
            return line;
    return NULL;
}

bool expectation_contradicts(const struct expectation *serial,
                             const struct expectation *undisturbed, struct deviation *deviation)
{
    const struct expected_line *printed = NULL, *expected = NULL;
    struct map logs = {0};

    timed_logs_find(&logs, undisturbed, serial);
    timed_logs_find(&logs, serial, serial);
    for (uint32_t i = 0; !printed && i < undisturbed->lines.count; i++) {
        const struct expected_line *line = &undisturbed->lines.items[i];
        struct text_span text = text_of(undisturbed, line);

        expected = line_find(serial, line->form, line->turn);
        if (expected && !line_is_intermittent(undisturbed, line) &&
            !line_is_intermittent(serial, expected) && !reports_progress(&logs, line->form, text) &&
            has_result_among(text, fields_compare(text, text_of(serial, expected)) &
                                       ~(line->varying | expected->varying)))
            printed = line;
    }
    map_free(&logs);
    if (!printed) {
        printed = own_line_find(undisturbed, serial);
        expected = own_line_find(serial, undisturbed);
    }
    *deviation = (struct deviation){0};
    if (printed)
        span_copy(deviation->printed, text_of(undisturbed, printed));
    if (printed && expected)
        span_copy(deviation->expected, text_of(serial, expected));
    return printed;
}

static bool line_shows_result(const struct expectation *expectation,
                              const struct expected_line *line)
{
    struct text_span rest = text_of(expectation, line), before, field;

    if (line_is_intermittent(expectation, line))
        return false;
    for (uint32_t i = 0; field_take(&rest, &before, &field); i++)
        if (!(line->varying & field_bit(i)))
            return true;
    return !line->varying;
}

static bool span_is_blank(struct text_span span)
{
    return span.at + strspn(span.at, " \t\r=-") >= span.end;
}

bool expectation_ignores_all(const struct expectation *expectation)
{
    bool has_output = false;

    array_each (line, &expectation->lines) {
        if (span_is_blank(text_of(expectation, line)))
            continue;
        if (line_shows_result(expectation, line))
            return false;
        has_output = true;
    }
    return has_output;
}

bool expectation_ignores(const struct expectation *expectation, const struct expected_line *line,
                         char shown[256])
{
    struct text_span rest = text_of(expectation, line), before, field;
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
    return line->varying || line_is_intermittent(expectation, line);
}

void expectation_free(struct expectation *expectation)
{
    names_free(&expectation->names);
    map_free(&expectation->places);
    array_free(&expectation->lines);
}
