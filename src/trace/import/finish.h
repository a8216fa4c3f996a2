/* The stages of an import that follow the reading. */
#pragma once

#include "trace/import/builder.h"

/* Links and infers what the file leaves open, and hands the finished trace over to the caller.
 * BUILDER must still be freed. O(n log n). */
struct trace *builder_finish(struct import_builder *builder);
