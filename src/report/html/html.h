/* What weir's pages share. Each is one file, and its policy forbids it to fetch anything. Write
 * errors stay on the stream, for whoever closes it. */
#pragma once

#include <stdio.h>

/* Writes all up to the content of the body. STYLE is CSS that follows the shared theme. */
void html_begin(FILE *out, const char *title, const char *style);
void html_end(FILE *out);

/* Writes TEXT so that it stays text, in an element or in a quoted attribute. */
void html_text(FILE *out, const char *text);
