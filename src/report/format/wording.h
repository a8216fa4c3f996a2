/* Figures in words, and running text. Use `f(x).text` within one expression. */
#pragma once

#include <stdio.h>

#include "base/time.h"

/* "37%", or "<1%" and ">99%" near the ends. */
struct shown share_show(double part, double whole);

/* A mean count or a rate, to three digits or all that it has before the point. */
struct shown amount_show(double amount);

/* A mean of times; "-" for none. */
struct shown mean_show(double time_ns);

/* Text that is put together piece by piece, and cut if it grows too long. Start from a zeroed one.
 */
struct sentence {
    char text[2048];
    size_t length;
};

/* The second puts a comma before all but the first piece. */
void sentence_add(struct sentence *sentence, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
#define sentence_item(sentence, ...)                                                               \
    (sentence_add(sentence, "%s", (sentence)->length ? ", " : ""),                                 \
     sentence_add(sentence, __VA_ARGS__))

/* wrap_print() with a format. An entry has a LABEL of at most 9 characters, a paragraph none. */
void running_print(FILE *out, const char *label, int indent, const char *format, ...)
    __attribute__((format(printf, 4, 5)));
#define ENTRY_INDENT 10
#define entry_print(out, label, ...) running_print(out, label, ENTRY_INDENT, __VA_ARGS__)
#define paragraph_print(out, indent, ...) running_print(out, "", indent, __VA_ARGS__)
