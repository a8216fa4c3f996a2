/* What a program prints when all is well, learned from several runs.
 *
 * A field is a word with a digit in it, and a line's form is the rest. Lines are matched by their
 * form and their turn among the lines of that form, and then compared field by field, so that a
 * timing does not hide the result beside it. */
#pragma once

#include <stdbool.h>

#include "base/names.h"

struct expected_line {
    uint32_t text;    /* as first seen; a name */
    uint32_t turn;    /* among the lines of its form, from 0 */
    uint64_t form;    /* a hash */
    uint64_t varying; /* a bit for each field that is ignored; the last bit for all the rest */
    uint32_t runs;    /* that printed it */
    uint32_t seen_in; /* the latest check that met it */
};

/* A zeroed one has learned nothing. */
struct expectation {
    struct names names;
    struct map places; /* form and turn to line */
    ARRAY(struct expected_line) lines;
    uint32_t runs, checks;
    uint32_t novel_lines; /* the most that a later run printed and no earlier one had */
};

/* A line that was expected, printed, or both; "" for the other. Long lines are cut. */
struct deviation {
    char expected[256], printed[256];
};

/* Widens EXPECTATION to allow OUTPUT.  */
void expectation_learn(struct expectation *expectation, const char *output);

/* Returns whether OUTPUT differs, and if so fills DEVIATION. */
bool expectation_check(struct expectation *expectation, const char *output,
                       struct deviation *deviation);

/* Whether the runs disagreed in anything but a timing with a unit. */
bool expectation_varies(const struct expectation *expectation);

/* Returns whether OUTPUT differs from SERIAL in something that is steady there and varies in
 * UNDISTURBED, and if so fills DEVIATION. Progress reports and numbers that are labelled as times
 * do not count: serialising can make those steady without the program having a race. */
bool expectation_check_order(struct expectation *serial, const struct expectation *undisturbed,
                             const char *output, struct deviation *deviation);

/* Whether all UNDISTURBED runs agree on something that all SERIAL ones print otherwise, and if so
 * fills DEVIATION. Progress reports and times do not count here either. */
bool expectation_contradicts(const struct expectation *serial,
                             const struct expectation *undisturbed, struct deviation *deviation);

/* Whether there is output, but no line of it in which a wrong result could be noticed. The label
 * of an ignored field is no result. */
bool expectation_ignores_all(const struct expectation *expectation);

/* Whether any of LINE is ignored. If so, SHOWN gets it with `*` for the ignored fields. */
bool expectation_ignores(const struct expectation *expectation, const struct expected_line *line,
                         char shown[256]);

void expectation_free(struct expectation *expectation);
