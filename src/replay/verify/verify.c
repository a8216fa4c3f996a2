#include "replay/verify/verify.h"

#include "gpu/phase.h"
#include "replay/machine.h"
#include "replay/plan/crop.h"
#include "replay/plan/rank.h"
#include "replay/run/replay_run.h"

static int serial_serve(void *state, uint8_t request, struct error *err)
{
    (void)request;
    return machine_run_serially(state, err);
}

static int verifier_ready(struct verifier *verifier, struct error *err)
{
    const struct trace *trace = verifier->model->trace;

    if (verifier->costs)
        return 0;
    if ((verifier->costs = gpu_costs_new(trace, err))) {
        phase_enter("planning the verification");
        verify_state_open(&verifier->state, trace, verifier->reference == VERIFY_PROGRAM);
        if (!child_run(serial_serve, &verifier->state, "the replay on one stream", err))
            return 0;
    }
    verifier_close(verifier);
    return -1;
}

/* The runs on one stream did not fault, so a fault here is the schedule's doing. */
static int schedule_check(struct verifier *verifier, struct verification *verification,
                          struct graph *graph, struct error *err)
{
    struct verify_state *state = &verifier->state;
    struct replay_run run = {.options.mode = KERNEL_MODE_CAPTURED, .state = state, .graph = graph};
    struct error failure = {0};
    int rc = graph_crop(graph, crop_of_capture(graph->trace), err)
                 ? -1
                 : replay_run_open(&run, verifier->model, graph, verifier->costs, err);

    if (!rc) {
        verify_state_bind(state, graph, run.bindings);
        verify_state_plan(state, graph);
        if (!replay_runs_start(&run, 1, &failure) && !replay_run_inspect(&run, &failure))
            verify_state_judge(verification, state);
        else if (run.faulted)
            *verification = (struct verification){.op = NONE, .varying_op = NONE, .faulted = true};
        else
            rc = error_pass(err, &failure);
    }
    replay_runs_close(&run, 1);
    return rc;
}

int verifier_check(struct verifier *verifier, struct verification *verification,
                   const struct setting *setting, struct warnings *warnings, struct error *err)
{
    struct graph *graph =
        verifier_ready(verifier, err)
            ? NULL
            : rank_graph_new(setting, verifier->model, verifier->rank, warnings, err);
    int rc = graph ? schedule_check(verifier, verification, graph, err) : -1;

    phase_leave();
    return rc;
}

void verifier_close(struct verifier *verifier)
{
    verify_state_close(&verifier->state);
    free(verifier->costs);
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
