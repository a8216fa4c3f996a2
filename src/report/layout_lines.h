/* A layout of more streams by source line. A real model's has hundreds of pieces, which come from
 * a few lines that run once for each layer. */
#pragma once

#include <stdio.h>

#include "model/whatif/spread/layout.h"

/* The frame at which the program begins PIECE: the outermost of the user's or a library's that the
 * launch before it was not in, or failing that the innermost. NONE if it has none. */
uint32_t piece_frame(const struct trace *trace, const struct layout_piece *piece);

/* Lists the lines that begin the pieces on new streams. False, with nothing printed, if one of
 * those has no line. */
bool layout_lines_print(FILE *out, const struct stream_layout *layout, const struct trace *trace);
