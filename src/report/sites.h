/* The part of a report that is by source line and by operator. */
#pragma once

#include "base/json.h"
#include "model/analysis/breakdown/breakdown.h"

/* The tables, of about ROWS entries each; nothing for a trace whose launches have no stacks. */
void sites_print(FILE *out, const struct breakdown *breakdown, uint32_t rows);

/* Below an entry about the calls or copies NAME, up to ROWS of the SITES that those have. */
void sites_of_name_print(FILE *out, const struct breakdown *breakdown,
                         const struct site_table *sites, const char *name, uint32_t rows);

/* Writes the keys sites, library_sites, operators, blocking_sites and pageable_sites. */
void sites_write(struct json *json, const struct breakdown *breakdown);
