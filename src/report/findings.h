/* The sentences under a report's tables: idle time, gaps, overlap, blocking, and lost records. */
#pragma once

#include "model/analysis/breakdown/report_data.h"
#include "report/format/shorten.h"
#include "report/format/wording.h"

/* Less than this share of the time gets no line in the text. */
#define NOTABLE_SHARE 0.01

/* What an op or an idle GPU waited for, as a phrase. */
extern const char *const cause_phrases[CAUSES];

/* Distinct short names for the first COUNT of TALLIES, for the caller to free. */
struct short_name *tallies_shorten(const tally_array *tallies, uint32_t count,
                                   name_shortener *shorten);

/* No list has more than ROWS entries, but for that of the lost and guessed records. */
void findings_print(FILE *out, const struct report_data *data, uint32_t rows);

/* How often something happened, COUNT times in the steps of all workers. */
struct sentence frequency_show(const struct breakdown *breakdown, int64_t count);

/* What a report calls a GPU, and a stream of it. */
struct sentence gpu_label(const struct breakdown *breakdown, const struct gpu_usage *gpu);
struct sentence stream_label(const struct trace *trace, const struct gpu_usage *gpu,
                             uint32_t stream);
