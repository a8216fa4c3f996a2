#include "support/idioms.h"

#include <stdio.h>

#include "base/random.h"
#include "support/sketch.h"

enum {
    STEPS = 8,
    STREAMS = 8,
    WIDE_STEPS = 4,
    MOST_STREAMS = 256,
    NODES = 24
};

const char *const idiom_names[] = {"fork first", "fork each", "pipeline",
                                   "prefetch",   "buckets",   "dag"};

/* Stream 0 is the main one. */
struct program {
    struct sketch sketch;
    struct random plan;  /* starts anew in each step */
    struct random noise; /* does not */
    uint32_t streams, sides, scale_ns;
    bool library_records;
};

static void work(struct program *program, uint32_t stream, uint32_t most)
{
    for (uint32_t i = 1 + random_below(&program->plan, most); i--;) {
        uint32_t kind = random_below(&program->plan, 6);
        double jitter = 0.9 + 0.2 * random_real(&program->noise);
        char name[16];

        snprintf(name, sizeof name, "k%u", kind);
        program->sketch.now_ns += random_below(&program->noise, 10000);
        sketch_kernel(&program->sketch, stream, name, 8, (1 + kind) * program->scale_ns * jitter);
        if (program->library_records && !kind)
            sketch_record(&program->sketch, stream);
    }
}

static void follow(struct program *program, uint32_t stream, uint32_t leader)
{
    sketch_wait(&program->sketch, stream, sketch_record(&program->sketch, leader));
}

static void fork_first(struct program *program)
{
    uint32_t fork = sketch_record(&program->sketch, 0);

    for (uint32_t side = 1; side <= program->sides; side++)
        sketch_wait(&program->sketch, side, fork);
    for (uint32_t task = 0, side = 0; task < program->streams; task++) {
        side = side < program->sides ? side + 1 : 1;
        work(program, side, 3);
    }
    for (uint32_t side = 1; side <= program->sides; side++)
        follow(program, 0, side);
}

static void fork_each(struct program *program)
{
    uint32_t ends[MOST_STREAMS] = {0};

    for (uint32_t side = 1; side <= program->sides; side++) {
        follow(program, side, 0);
        work(program, side, 4);
        ends[side] = sketch_record(&program->sketch, side);
    }
    for (uint32_t side = 1; side <= program->sides; side++)
        sketch_wait(&program->sketch, 0, ends[side]);
}

static void pipeline(struct program *program)
{
    follow(program, 1, 0);
    for (int batch = 0; batch < 3; batch++) {
        for (uint32_t stage = 1; stage <= program->sides; stage++) {
            if (stage > 1)
                follow(program, stage, stage - 1);
            work(program, stage, 4);
        }
    }
    follow(program, 0, program->sides);
}

static void prefetch(struct program *program)
{
    uint32_t loaded[2], used[2] = {NONE, NONE};

    for (int turn = 0; turn <= 6; turn++) {
        if (turn < 6) {
            if (used[turn % 2] != NONE)
                sketch_wait(&program->sketch, 1, used[turn % 2]);
            work(program, 1, 2);
            loaded[turn % 2] = sketch_record(&program->sketch, 1);
        }
        if (turn) {
            sketch_wait(&program->sketch, 0, loaded[(turn - 1) % 2]);
            work(program, 0, 2);
            used[(turn - 1) % 2] = sketch_record(&program->sketch, 0);
        }
    }
}

static void buckets(struct program *program)
{
    uint32_t reduced[MOST_STREAMS] = {0};

    for (uint32_t bucket = 0; bucket < program->sides; bucket++) {
        work(program, 0, 3);
        follow(program, 1, 0);
        work(program, 1, 5);
        reduced[bucket] = sketch_record(&program->sketch, 1);
    }
    for (uint32_t bucket = 0; bucket < program->sides; bucket++) {
        sketch_wait(&program->sketch, 0, reduced[bucket]);
        work(program, 0, 1);
    }
}

static void dag(struct program *program)
{
    uint32_t streams[NODES], inputs[NODES][2], records[NODES];
    bool awaited[NODES] = {0};

    for (uint32_t node = 0; node < NODES; node++) {
        streams[node] = random_below(&program->plan, program->sides + 1);
        for (int i = 0; i < 2; i++) {
            uint32_t input = node - 1 - random_below(&program->plan, 8);

            inputs[node][i] = input < node && streams[input] != streams[node] ? input : NONE;
            if (inputs[node][i] != NONE)
                awaited[input] = true;
        }
    }
    for (uint32_t node = 0; node < NODES; node++) {
        for (int i = 0; i < 2; i++)
            if (inputs[node][i] != NONE)
                sketch_wait(&program->sketch, streams[node], records[inputs[node][i]]);
        work(program, streams[node], 1);
        records[node] = awaited[node] ? sketch_record(&program->sketch, streams[node]) : NONE;
    }
    sketch_sync(&program->sketch, NONE);
}

static struct trace *trace_make(enum idiom idiom, uint64_t seed, uint32_t streams, int steps)
{
    static void (*const bodies[IDIOMS])(struct program *) = {fork_first, fork_each, pipeline,
                                                             prefetch,   buckets,   dag};
    static const uint32_t scales_ns[] = {1500, 8000, 60000};
    struct program program = {.sketch = sketch_new(), .noise = {seed}, .streams = streams};

    program.sides = streams - (STREAMS - 2) + random_below(&program.noise, STREAMS - 2);
    program.scale_ns = scales_ns[random_below(&program.noise, LENGTH(scales_ns))];
    program.library_records = random_below(&program.noise, 2);
    for (uint32_t stream = 0; stream < streams; stream++)
        sketch_stream(&program.sketch, 0, 7 + stream, STREAM_NON_BLOCKING);
    for (int step = 0; step < steps; step++) {
        program.plan = (struct random){~seed};
        work(&program, 0, 3);
        bodies[idiom](&program);
        work(&program, 0, 3);
    }
    return sketch_finish(&program.sketch);
}

struct trace *idiom_trace(enum idiom idiom, uint64_t seed)
{
    return trace_make(idiom, seed, STREAMS, STEPS);
}

struct trace *idiom_trace_wide(enum idiom idiom, uint64_t seed, uint32_t streams)
{
    return trace_make(idiom, seed, streams, WIDE_STEPS);
}
