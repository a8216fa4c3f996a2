#include "live/tune/tuning.h"

#include "model/whatif/predict.h"

#define SPREAD_STREAMS "4"

static int graphing_predict(struct tuning *tuning, struct error *err)
{
    struct setting settings[2] = {0};
    bool failed = setting_add(&settings[0], CHANGE_GRAPH, NULL, err) ||
                  setting_add(&settings[1], CHANGE_GRAPH, NULL, err) ||
                  setting_add(&settings[1], CHANGE_STREAMS, SPREAD_STREAMS, err) ||
                  simulate_settings(&tuning->answer, tuning->model, settings, LENGTH(settings),
                                    false, tuning->warnings, err);

    tuning->result = TUNING_NO_GRAPHS;
    for (size_t i = 0; i < LENGTH(settings); i++)
        setting_free(&settings[i]);
    if (failed)
        error_prefix(err, "the steps launch no CUDA graph, and what one would gain is unknown");
    return failed ? -1 : 0;
}

int tuning_run(struct tuning *tuning, struct error *err)
{
    if (graphs_learn(tuning, err))
        return -1;
    if (!tuning->graphs.count)
        return graphing_predict(tuning, err);
    if (variation_learn(tuning, err) || layouts_search(tuning, err))
        return -1;
    if (tuning->result == TUNING_UNCLEAR)
        return plan_confirm(tuning, err) ?: plan_measure(tuning, err);
    return tuning->result == TUNING_KEPT ? plan_confirm(tuning, err) : 0;
}

void tuning_free(struct tuning *tuning)
{
    array_each (graph, &tuning->graphs) {
        outline_free(&graph->outline);
        array_free(&graph->launches);
    }
    array_free(&tuning->graphs);
    outlines_free(&tuning->first_outlines);
    answer_free(&tuning->answer);
    rewiring_free(&tuning->rewiring);
    plan_job_free(&tuning->job);
}
