#include "replay/verify.h"

#include "replay/machine.h"
#include "replay/rank.h"
#include "replay/trial.h"

static int serial_serve(void *audit, uint8_t request, struct error *err)
{
    (void)request;
    return machine_run_serially(audit, err);
}

static int verifier_ready(struct verifier *verifier, struct error *err)
{
    const struct trace *trace = verifier->model->trace;

    if (verifier->survey)
        return 0;
    if ((verifier->survey = survey_new(trace, err)) &&
        !audit_open(&verifier->audit, trace, verifier->reference == VERIFY_PROGRAM, err) &&
        !child_run(serial_serve, &verifier->audit, "the replay on one stream", err))
        return 0;
    verifier_close(verifier);
    return -1;
}

/* The runs on one stream did not fault, so a fault here is the schedule's doing. */
int verifier_check(struct verifier *verifier, struct verification *verification,
                   const struct setting *setting, struct warnings *warnings, struct error *err)
{
    if (verifier_ready(verifier, err))
        return -1;

    struct audit *audit = &verifier->audit;
    struct graph *graph = rank_graph_new(setting, verifier->model, verifier->rank, warnings, err);
    struct trial trial = {.repertoire = REPERTOIRE_CAPTURED, .audit = audit};
    struct error failure = {0};
    int rc = graph ? trial_open(&trial, verifier->model, graph, verifier->survey, err) : -1;

    if (!rc) {
        audit_cast(audit, graph, trial.roles);
        if (!trials_start(&trial, 1, &failure) && !trial_inspect(&trial, &failure))
            rc = audit_judge(verification, audit, graph, err);
        else if (trial.faulted)
            *verification = (struct verification){.op = NONE, .varying_op = NONE, .faulted = true};
        else
            rc = error_pass(err, &failure);
    }
    trials_close(&trial, 1);
    return rc;
}

void verifier_close(struct verifier *verifier)
{
    audit_close(&verifier->audit);
    shared_free(verifier->survey);
    *verifier = (struct verifier){
        .model = verifier->model, .reference = verifier->reference, .rank = verifier->rank};
}

int verify_settings(struct verification *verifications, struct verifier verifier,
                    const struct setting *settings, size_t count, struct warnings *warnings,
                    struct error *err)
{
    int rc = 0;

    for (size_t i = 0; !rc && i < count; i++)
        rc = verifier_check(&verifier, &verifications[i], &settings[i], warnings, err);
    verifier_close(&verifier);
    return rc;
}
