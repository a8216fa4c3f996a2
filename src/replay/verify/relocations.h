/* Making settings with more streams fit for real kernels. A relocation rests on a guess about a
 * kernel's pointers, so it is kept only if the captured steps still verify with it. */
#pragma once

#include "replay/verify/verify.h"

/* Limits the relocations of each of COUNT settings to those that verify. Fails if one then leaves
 * ops unordered that share bytes. Does nothing to a setting that adds no streams; for the others,
 * MODEL's trace needs a capture with footprints. RANK is as for a verifier, and it forks as one
 * does. */
int settings_vet(struct setting *settings, size_t count, const struct model *model, int32_t rank,
                 struct warnings *warnings, struct error *err);

/* The same for one setting, with TEST in place of verifier_check(). TEST yields 1 for a pass, 0 for
 * a difference, and -1 if it could not run. */
typedef int vet_test(struct verifier *verifier, const struct setting *setting, struct error *err);
int setting_vet(struct setting *setting, struct verifier *verifier, vet_test *test,
                struct warnings *warnings, struct error *err);
