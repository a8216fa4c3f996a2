/* Whether a kernel's pointers can be changed depends on the kernel, and not on the layer or the
 * step that launches it. So temporaries are tried by kind: all together, and then in halves. */
#include "replay/verify/relocations.h"

#include "model/whatif/spread/layout.h"

enum {
    TEST_LIMIT = 16 /* for one setting; each takes seconds */
};

struct vetting {
    struct setting *setting; /* its `relocatable` kinds are those that have passed */
    struct verifier *verifier;
    vet_test *test;
    ARRAY(uint64_t) kinds; /* that the setting would relocate if it could */
    uint32_t tests;
    struct error *err;
};

static void kinds_list(struct vetting *vetting, const struct stream_layout *layout)
{
    array_each (value, &layout->relocated) {
        bool listed = false;

        array_each (kind, &vetting->kinds)
            listed |= *kind == value->kind;
        if (!listed)
            array_push(&vetting->kinds, value->kind);
    }
}

/* Whether the setting as it stands is safe to run and verifies; -1 on failure. A wrong pointer may
 * crash a kernel, so a test that could not run has not passed. If the cause is another, the replay
 * will meet it too. */
static int setting_passes(struct vetting *vetting)
{
    struct stream_layout layout = {0};
    struct error ignored = {0};
    int rc = layout_find(&layout, vetting->setting, vetting->verifier->model, vetting->err);

    if (!rc && !*layout.conflict) {
        bool relocates = layout.relocated.count && !layout.unapplied;

        vetting->tests += relocates;
        rc = !relocates || vetting->test(vetting->verifier, vetting->setting, &ignored) > 0;
    }
    layout_free(&layout);
    return rc;
}

/* Adds those of COUNT KINDS that pass together with the ones that have. */
static int kinds_admit(struct vetting *vetting, const uint64_t *kinds, uint32_t count)
{
    __auto_type admitted = &vetting->setting->relocatable;

    if (vetting->tests >= TEST_LIMIT)
        return 0;
    for (uint32_t i = 0; i < count; i++)
        array_push(admitted, kinds[i]);

    int passes = setting_passes(vetting);

    if (passes)
        return passes < 0 ? -1 : 0;
    admitted->count -= count;
    if (count == 1)
        return 0;
    return kinds_admit(vetting, kinds, count / 2) ||
                   kinds_admit(vetting, kinds + count / 2, count - count / 2)
               ? -1
               : 0;
}

static int conflict_refuse(const struct stream_layout *layout, bool after_tests, struct error *err)
{
    if (!*layout->conflict)
        return 0;
    return error_set(err, STATUS_INPUT,
                     "real kernels cannot run on these streams: %s, and nothing would order the "
                     "two%s. Time it with --stand-in; or leave out --independent, and --streams "
                     "spreads what is safe",
                     layout->conflict,
                     after_tests ? " (memory of their own did not pass verification)" : "");
}

static int kinds_sift(struct vetting *vetting, struct warnings *warnings)
{
    struct stream_layout left = {0};

    if (kinds_admit(vetting, vetting->kinds.items, vetting->kinds.count))
        return -1;

    uint32_t refused = vetting->kinds.count - vetting->setting->relocatable.count;

    if (!refused)
        return 0;
    warnings_add(warnings,
                 "%u of %u kinds of temporaries did not pass verification in memory of their own, "
                 "so they keep their place and their order; the program itself might gain more",
                 refused, vetting->kinds.count);

    int rc = layout_find(&left, vetting->setting, vetting->verifier->model, vetting->err)
                 ? -1
                 : conflict_refuse(&left, true, vetting->err);

    layout_free(&left);
    return rc;
}

int setting_vet(struct setting *setting, struct verifier *verifier, vet_test *test,
                struct warnings *warnings, struct error *err)
{
    struct vetting vetting = {.setting = setting, .verifier = verifier, .test = test, .err = err};
    struct stream_layout wanted = {0};
    bool failed =
        layout_find(&wanted, setting, verifier->model, err) || conflict_refuse(&wanted, false, err);

    if (!failed && !wanted.unapplied)
        kinds_list(&vetting, &wanted);
    if (!failed && vetting.kinds.count) {
        setting->vetted = true;
        failed = kinds_sift(&vetting, warnings);
    }
    layout_free(&wanted);
    array_free(&vetting.kinds);
    return failed ? -1 : 0;
}

static int verification_test(struct verifier *verifier, const struct setting *setting,
                             struct error *err)
{
    struct verification verification = {0};
    struct setting unfused = *setting;

    unfused.keeps_ops_apart = true;
    if (verifier_check(verifier, &verification, &unfused, NULL, err))
        return -1;
    return verification_agrees(&verification);
}

int settings_vet(struct setting *settings, size_t count, const struct model *model, int32_t rank,
                 struct warnings *warnings, struct error *err)
{
    /* What a run on one stream gets wrong too is no fault of a relocation. */
    struct verifier verifier = {.model = model, .reference = VERIFY_SERIAL, .rank = rank};
    int rc = 0;

    for (size_t i = 0; !rc && i < count; i++)
        rc = setting_vet(&settings[i], &verifier, verification_test, warnings, err);
    verifier_close(&verifier);
    return rc;
}
