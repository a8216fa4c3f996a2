/* Links what a profile states through correlation ids: ops to their launches, and waits to their
 * streams and event records. Nothing is guessed here. */
#pragma once

#include "trace/import/builder.h"
#include "trace/import/infer/infer.h"

/* Sorts the calls, keeps each once under its canonical name, and links ops and sync activities to
 * them. Appends to HINTS what the profile says about the waits that are still open. O(n log n). */
void builder_link(struct import_builder *builder, struct wait_hints *hints);
