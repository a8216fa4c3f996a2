/* What the simulator's unit tests share. Every function ends the test on failure. */
#pragma once

#include <math.h>

#include "base/number.h"
#include "base/time.h"
#include "model/graph/steps/steps.h"
#include "model/sim/simulate.h"
#include "model/whatif/predict.h"
#include "support/options.h"
#include "support/sketch.h"
#include "support/unit.h"

#define US NS_PER_US

/* Blocks that leave no room on their SM, and blocks that load and exit. */
#define WHOLE_SMS(blocks)                                                                          \
    (&(struct shape){.grid = {blocks, 1, 1}, .block = {384, 1, 1}, .registers = 168})
#define STREAMING (&(struct shape){.grid = {65536, 1, 1}, .block = {128, 1, 1}, .registers = 32})
#define ONE_WARP (&(struct shape){.grid = {1, 1, 1}, .block = {32, 1, 1}, .registers = 16})
#define COPY(way) (&(struct shape){.bytes = 1 << 24, .direction = DIRECTION_##way})

#define assert_near(value, wanted, part)                                                           \
    do {                                                                                           \
        double value_ = (double)(value), wanted_ = (double)(wanted);                               \
        if (fabs(value_ - wanted_) > wanted_ * (part))                                             \
            fail_msg("%s is %.0f, not %.0f", #value, value_, wanted_);                             \
    } while (0)

struct fixture {
    struct trace *trace;
    struct model *model;
    struct warnings warnings;
};

static inline struct fixture fixture_from(struct trace *trace, bool keep_overhead)
{
    struct fixture fixture = {.trace = trace};
    struct model_options options = {.keep_overhead = keep_overhead};
    struct error err = {0};

    require_ok(!steps_find(fixture.trace, NULL, NULL, &err), &err);
    fixture.model = model_new(fixture.trace, &options, &fixture.warnings, &err);
    require_ok(fixture.model, &err);
    return fixture;
}

static inline struct fixture fixture_of(struct sketch *sketch, bool keep_overhead)
{
    return fixture_from(sketch_finish(sketch), keep_overhead);
}

static inline void fixture_free(struct fixture *fixture)
{
    model_free(fixture->model);
    trace_free(fixture->trace);
    warnings_free(&fixture->warnings);
}

static inline struct graph *graph_of(const struct fixture *fixture)
{
    struct error err = {0};
    struct graph *graph = graph_copy(fixture->model->graph);

    require_ok(graph, &err);
    return graph;
}

static inline struct run *run_of(const struct fixture *fixture, const struct graph *graph)
{
    struct error err = {0};
    struct run *run = simulate_graph(fixture->model, graph, &err);

    require_ok(run, &err);
    return run;
}

/* Frees GRAPH. */
static inline int64_t span_of(const struct fixture *fixture, struct graph *graph)
{
    struct run *run = run_of(fixture, graph);
    struct summary summary;
    struct error err = {0};

    require_ok(!summary_of_run(&summary, run, graph, NULL, &err), &err);
    run_free(run);
    graph_free(graph);
    return summary.span_ns;
}

static inline struct graph *changed(const struct fixture *fixture, const char *options)
{
    struct error err = {0};
    struct graph *graph = graph_with_options(fixture->model, options, NULL, &err);

    require_ok(graph, &err);
    return graph;
}

static inline struct sketch sketch_with_streams(uint32_t count)
{
    struct sketch sketch = sketch_new();

    for (uint32_t i = 0; i < count; i++)
        sketch_stream(&sketch, 0, 10 + i, STREAM_NON_BLOCKING);
    return sketch;
}

/* The graph of a fixture that ran on its stream 0, with each run of EACH ops on the next stream. */
static inline struct graph *dealt(const struct fixture *fixture, uint32_t each)
{
    struct graph *graph = graph_of(fixture);

    array_each (command, &graph->commands)
        if (command->kind == COMMAND_LAUNCH)
            command->stream = command->operand / each % graph->streams.count;
    return graph;
}

/* What OPTIONS do to FIXTURE, with the bounds. */
static inline struct outcome outcome_of(const struct fixture *fixture, const char *options)
{
    struct setting setting = {0};
    struct answer answer = {0};
    struct error err = {0};

    require_ok(!setting_from_options(&setting, options, &err) &&
                   !simulate_settings(&answer, fixture->model, &setting, 1, false, NULL, &err),
               &err);

    struct outcome outcome = answer.changed.items[0];

    answer_free(&answer);
    setting_free(&setting);
    return outcome;
}
