/* When a replay runs the program's own kernels instead of stand-ins, and what they need first. */
#pragma once

#include "replay/replay.h"

/* Sets OPTIONS->real. Fails if what OPTIONS ask for cannot be done with TRACE and SETTINGS. */
int real_kernels_choose(struct replay_options *options, const struct trace *trace,
                        const setting_array *settings, struct warnings *warnings,
                        struct error *err);

/* Whether real_kernels_prepare() needs the capture's footprints. */
bool real_kernels_need_footprints(const struct replay_options *options,
                                  const setting_array *settings);

/* Makes SETTINGS safe for real kernels. If OPTIONS ask for that, it also verifies them, and fills
 * ANSWER's verifications. It forks, as replay_settings() does. */
int real_kernels_prepare(struct answer *answer, const struct model *model, setting_array *settings,
                         const struct replay_options *options, struct warnings *warnings,
                         struct error *err);
