/* Writes JSON as it goes. Write errors stay on the stream, for whoever closes it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "base/warnings.h"

/* Start from {.out = STREAM}. The outermost value ends with a line feed. */
struct json {
    FILE *out;
    int depth;
    bool follows; /* the next value needs a comma */
    bool breaks;  /* and a line of its own */
};

/* KEY names a value within an object, and is NULL elsewhere. */
void json_open_object(struct json *json, const char *key);
void json_close_object(struct json *json);
void json_open_array(struct json *json, const char *key);
void json_close_array(struct json *json);

/* NULL gives null, and bytes that are not UTF-8 give U+FFFD. `<` is escaped, so that the output may
 * stand in an HTML script element. */
void json_string(struct json *json, const char *key, const char *text);
void json_integer(struct json *json, const char *key, int64_t value);
void json_real(struct json *json, const char *key, double value); /* null unless finite */
void json_boolean(struct json *json, const char *key, bool value);

/* Writes VALUE / 1000 exactly, as a double could not. */
void json_thousandths(struct json *json, const char *key, int64_t value);

/* Starts the next value on a new line. */
void json_break(struct json *json);

/* Writes "warnings" and "notes", two lists. */
void json_warnings(struct json *json, const struct warnings *warnings);
