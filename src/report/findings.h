/* The sentences under a report's tables: idle time, gaps, overlap, blocking, and lost records. */
#pragma once

#include "model/study.h"
#include "report/wording.h"

/* Less than this share of the time gets no line in the text. */
#define NOTABLE_SHARE 0.01

/* What an op or an idle card waited for, as a phrase. */
extern const char *const cause_phrases[CAUSES];

/* No list has more than ROWS entries, but for that of the lost and guessed records. */
void findings_print(FILE *out, const struct study *study, uint32_t rows);

/* What a report calls a card, and a stream of it. */
struct sentence card_label(const struct review *review, const struct card_usage *card);
struct sentence stream_label(const struct trace *trace, const struct card_usage *card,
                             uint32_t stream);
