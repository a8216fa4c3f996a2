#include "base/json.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/text.h"

/* The length of the ASCII that TEXT starts with and that needs no escapes. */
static size_t plain_length(const char *text)
{
    const char *at = text;

    while (*at >= ' ' && *at <= '~' && *at != '"' && *at != '\\' && *at != '<')
        at++;
    return at - text;
}

static void quoted_write(FILE *out, const char *text)
{
    fputc('"', out);
    for (const char *end = text + strlen(text); text < end;) {
        uint32_t code = (unsigned char)*text;
        size_t length = plain_length(text) ?: utf8_decode(text, end - text, &code);

        if (!length)
            fputs("\\ufffd", out);
        else if (code == '"' || code == '\\')
            fprintf(out, "\\%c", *text);
        else if (code == '<' || text_is_control(code))
            fprintf(out, "\\u%04x", code);
        else
            fwrite(text, 1, length, out);
        text += length ? length : 1;
    }
    fputc('"', out);
}

static void value_begin(struct json *json, const char *key)
{
    if (json->follows)
        fputc(',', json->out);
    if (json->follows || json->breaks)
        fputc(json->breaks ? '\n' : ' ', json->out);
    json->follows = true;
    json->breaks = false;
    if (key) {
        quoted_write(json->out, key);
        fputs(": ", json->out);
    }
}

static void bracket_open(struct json *json, const char *key, char bracket)
{
    value_begin(json, key);
    fputc(bracket, json->out);
    json->depth++;
    json->follows = false;
}

static void bracket_close(struct json *json, char bracket)
{
    fputc(bracket, json->out);
    json->follows = --json->depth > 0;
    if (!json->depth)
        fputc('\n', json->out);
}

void json_open_object(struct json *json, const char *key)
{
    bracket_open(json, key, '{');
}

void json_close_object(struct json *json)
{
    bracket_close(json, '}');
}

void json_open_array(struct json *json, const char *key)
{
    bracket_open(json, key, '[');
}

void json_close_array(struct json *json)
{
    bracket_close(json, ']');
}

void json_string(struct json *json, const char *key, const char *text)
{
    value_begin(json, key);
    if (text)
        quoted_write(json->out, text);
    else
        fputs("null", json->out);
}

void json_integer(struct json *json, const char *key, int64_t value)
{
    value_begin(json, key);
    fprintf(json->out, "%" PRId64, value);
}

void json_real(struct json *json, const char *key, double value)
{
    value_begin(json, key);
    if (isfinite(value))
        fprintf(json->out, "%.15g", value);
    else
        fputs("null", json->out);
}

void json_boolean(struct json *json, const char *key, bool value)
{
    value_begin(json, key);
    fputs(value ? "true" : "false", json->out);
}

void json_thousandths(struct json *json, const char *key, int64_t value)
{
    value_begin(json, key);
    fprintf(json->out, "%s%" PRId64 ".%03d", value < 0 ? "-" : "", imaxabs(value / 1000),
            abs((int)(value % 1000)));
}

void json_break(struct json *json)
{
    json->breaks = true;
}

static void texts_write(struct json *json, const char *key, const text_array *texts)
{
    json_open_array(json, key);
    array_each (text, texts)
        json_string(json, NULL, *text);
    json_close_array(json);
}

void json_warnings(struct json *json, const struct warnings *warnings)
{
    texts_write(json, "warnings", &warnings->texts);
    texts_write(json, "notes", &warnings->notes);
}
