/* The launcher's side of a capture: collecting it from the spool folder. */
#pragma once

#include "base/warnings.h"
#include "record/protocol/capture_request.h"
#include "record/protocol/manifest.h"

/* Fills a zeroed MANIFEST, which the caller frees, with the capture of WINDOW in FOLDER. With
 * SCRATCH, its chunks may be used up in saving them. If there is none, it stays zeroed, and for a
 * REQUEST that is not NULL a warning says why. Waits while the program is saving it. */
void capture_collect(struct manifest *manifest, const char *folder, uint32_t window,
                     const struct capture_request *request, bool scratch,
                     struct warnings *warnings);
