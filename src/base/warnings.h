/* What an answer guessed or left out, collected to be shown with it. A zeroed list is empty.
 *
 * A warning could change what the user decides, and a healthy trace has at most one. Method, and
 * caveats that hold for most traces, are notes: JSON has them, and text only with --verbose. */
#pragma once

#include "base/array.h"

typedef ARRAY(char *) text_array;

struct warnings {
    text_array texts, notes;
};

/* Each adds a sentence, unless WARNINGS is NULL or has it already. When memory runs out it goes to
 * stderr instead, so that none is lost. */
void warnings_add(struct warnings *warnings, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void warnings_note(struct warnings *warnings, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Adds a warning if SERIOUS, and otherwise a note. */
#define warnings_add_if(serious, ...) ((serious) ? warnings_add : warnings_note)(__VA_ARGS__)

/* Adds all that OTHERS has, with PREFIX before each. */
void warnings_merge(struct warnings *warnings, const struct warnings *others, const char *prefix);

/* Writes each to stderr. */
void warnings_print(const struct warnings *warnings);

void warnings_free(struct warnings *warnings);

/* Writes one line of progress or advice to stderr, as "weir: ...". */
void diagnostic_print(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Whether the user gave --verbose. */
extern bool verbose_output;
