/* The races of small programs, their uncertainties, delays and fixes, and their needless waits. */
#include "support/unit.h"

#include "base/time.h"
#include "model/sim/simulate.h"
#include "report/races.h"
#include "support/options.h"
#include "support/random_trace.h"
#include "support/sketch.h"
#include "support/sketch_capture.h"
#include "support/sketch_model.h"

enum {
    STEPS = 10,
    FIRST_CAPTURED = 4,
    BUFFER_BYTES = 4096,
};

#define KERNEL_NS (200 * NS_PER_US)
#define BUFFER(n) (SKETCH_DEVICE + BUFFER_BYTES * (uint64_t)(n))

struct race_case {
    struct trace *trace;
    struct model *model;
    struct races races;
};

/* Acts out one word of a script. A0 launches the kernel A on stream 0, and U0 an upload. r0 records
 * an event on stream 0, w0 makes that wait for the latest event, and e0 makes the host do so. s0
 * and d0 sync the stream and the device, t0 changes the thread, f0 frees and h0 calls the host. */
static void word_act(struct sketch *sketch, const char *word, uint32_t *event)
{
    uint32_t at = word[1] - '0';

    if (*word == 'r')
        *event = sketch_record(sketch, at);
    else if (*word == 'w')
        sketch_wait(sketch, at, *event);
    else if (*word == 'e')
        sketch_sync_event(sketch, *event);
    else if (*word == 's' || *word == 'd')
        sketch_sync(sketch, *word == 's' ? at : NONE);
    else if (*word == 't')
        sketch->thread = at;
    else if (*word == 'f' || *word == 'h')
        sketch_call(sketch, *word == 'f' ? "cudaFree" : "cudaLaunchHostFunc", at, NONE);
    else if (*word == 'U')
        sketch_op(sketch, at, OP_COPY, "U", &(struct shape){.direction = DIRECTION_HTOD},
                  KERNEL_NS);
    else
        sketch_kernel(sketch, at, (char[]){*word, '\0'}, 1, KERNEL_NS);
}

/* Runs SCRIPT in each step, on streams with the ids 10 to 12, and captures two steps. A step's
 * range opens late if the script has the word `((`. */
static struct race_case study_new(const char *script)
{
    struct sketch sketch = sketch_new();
    uint32_t event = NONE;

    sketch_thread(&sketch, 0);
    for (int i = 0; i < 3; i++)
        sketch_stream(&sketch, 0, 10 + i, STREAM_NON_BLOCKING);
    for (int step = 0; step < STEPS; step++) {
        int64_t start_ns = sketch.now_ns;

        for (const char *word = script; *word; word += word[2] ? 3 : 2) {
            if (*word == '(')
                start_ns = sketch.now_ns;
            else
                word_act(&sketch, word, &event);
        }
        sketch_range(&sketch, "step", start_ns);
    }

    struct race_case checked = {.trace = sketch_finish(&sketch)};

    sketch_capture(checked.trace, FIRST_CAPTURED, 2);
    return checked;
}

static void mem_accesses(struct race_case *checked, const char *name, unsigned access, int buffer)
{
    sketch_mem_accesses(checked->trace, name, access, BUFFER(buffer), BUFFER_BYTES);
}

static void study_run(struct race_case *checked)
{
    struct error err = {0};

    checked->model = sketch_model(checked->trace);
    require_ok(!races_find(&checked->races, checked->model, 8, &err), &err);
}

/* A writes what B reads. */
static struct race_case handover_study(const char *script, unsigned reading)
{
    struct race_case checked = study_new(script);

    mem_accesses(&checked, "A", ACCESS_WRITE, 0);
    mem_accesses(&checked, "B", reading, 0);
    study_run(&checked);
    return checked;
}

static void report_data_free(struct race_case *checked)
{
    races_free(&checked->races);
    sketch_model_free(checked->model);
}

static const struct race *only_race(const struct race_case *checked)
{
    require(checked->races.races.count == 1);
    return checked->races.races.items;
}

static bool unchecked_has(const struct race_case *checked, const char *part)
{
    array_each (text, &checked->races.unchecked.texts)
        if (strstr(*text, part))
            return true;
    return false;
}

static void assert_near(int64_t time_ns, int64_t wanted_ns)
{
    assert_in_range(time_ns, wanted_ns - 25 * NS_PER_US, wanted_ns + 25 * NS_PER_US);
}

static void a_missing_wait_is_one_race_with_its_delay_and_cost(void **state)
{
    (void)state;

    /* B runs after A only because C takes as long. The fix then costs next to nothing. */
    struct race_case checked = handover_study("A0 C1 B1 d0", ACCESS_READ);
    const struct race *race = only_race(&checked);

    assert_true(races_proven(&checked.races));
    assert_int_equal(race->pair_count, 2);
    assert_int_equal(race->conflict.first, sketch_captured_op(checked.trace, "A", 1));
    assert_int_equal(race->conflict.second, sketch_captured_op(checked.trace, "B", 1));
    assert_int_equal(race->conflict.size_bytes, BUFFER_BYTES);
    assert_true(race->flips);
    assert_near(race->delay_ns, 2 * KERNEL_NS);
    assert_true(race->cost_ns < KERNEL_NS / 10);
    report_data_free(&checked);

    checked = handover_study("A0 B1 d0", ACCESS_READ);
    assert_near(only_race(&checked)->cost_ns, KERNEL_NS);
    report_data_free(&checked);
}

static bool delay_flips(const struct race_case *checked, const struct race *race, int64_t delay_ns)
{
    const struct captured_op *captured_ops = checked->trace->capture->captured_ops.items;
    uint32_t first = captured_ops[race->conflict.first].op,
             second = captured_ops[race->conflict.second].op;
    struct error err = {0};
    char options[64];

    snprintf(options, sizeof options, "--delay sql:id=%u=%ldns", first, delay_ns);

    struct graph *graph = graph_with_options(checked->model, options, NULL, &err);
    struct run *run = graph ? simulate_graph(checked->model, graph, &err) : NULL;

    require_ok(run, &err);

    bool flips = run->tasks[second].end_ns <= run->tasks[first].start_ns;

    run_free(run);
    graph_free(graph);
    return flips;
}

static void the_delay_is_the_smallest(void **state)
{
    (void)state;

    struct race_case checked = handover_study("A0 C1 D1 B1 d0", ACCESS_READ);
    const struct race *race = only_race(&checked);

    assert_true(delay_flips(&checked, race, race->delay_ns));
    assert_false(delay_flips(&checked, race, race->delay_ns - 2 * NS_PER_US));
    report_data_free(&checked);
}

static void the_delay_is_that_of_a_typical_step(void **state)
{
    (void)state;

    struct race_case checked = study_new("A0 C1 B1 d0");

    mem_accesses(&checked, "A", ACCESS_WRITE, 0);
    mem_accesses(&checked, "B", ACCESS_READ, 0);
    checked.model = sketch_model(checked.trace);
    for (uint32_t nth = 0; nth < 2; nth++) {
        uint32_t op =
            checked.trace->capture->captured_ops.items[sketch_captured_op(checked.trace, "C", nth)]
                .op;

        checked.model->graph->tasks.items[op].duration_ns *= 10;
    }
    require(!races_find(&checked.races, checked.model, 1, &(struct error){0}));
    assert_near(only_race(&checked)->delay_ns, 2 * KERNEL_NS);
    assert_true(only_race(&checked)->replay_delay_ns > 11 * KERNEL_NS);
    report_data_free(&checked);
}

static void every_kind_of_wait_repairs_it(void **state)
{
    static const char *const repaired[] = {
        "A0 B0",          "A0 r0 w1 B1 d0",       "A0 r0 e0 B1 s1",
        "A0 s0 B1 r1 w0", "A0 r0 w2 r2 w1 B1 d0", "A0 d0 B1 d0",
    };
    static const char *const broken[] = {
        "r0 A0 w1 B1 d0", /* the event is recorded too early */
        "A0 r0 B1 w1 d0", /* the wait comes too late */
        "A0 s2 B1 d0",
    };

    (void)state;
    for (size_t i = 0; i < LENGTH(repaired) + LENGTH(broken); i++) {
        bool racy = i >= LENGTH(repaired);
        struct race_case checked =
            handover_study(racy ? broken[i - LENGTH(repaired)] : repaired[i], ACCESS_READ);

        assert_int_equal(checked.races.races.count, racy);
        assert_int_equal(checked.races.certain, racy);
        report_data_free(&checked);
    }
}

static void a_race_across_the_boundary_is_fixed_in_every_step(void **state)
{
    (void)state;

    struct race_case checked = handover_study("A0 r0 w1 B1", ACCESS_READ);
    const struct race *race = only_race(&checked);

    assert_int_equal(race->conflict.first, sketch_captured_op(checked.trace, "B", 0));
    assert_int_equal(race->conflict.second, sketch_captured_op(checked.trace, "A", 1));
    assert_near(race->cost_ns, KERNEL_NS);
    report_data_free(&checked);
}

static void an_op_between_the_steps_is_fixed_in_every_step(void **state)
{
    (void)state;

    struct race_case checked = handover_study("A0 (( B1 d0", ACCESS_READ);

    assert_int_equal(checked.races.steps, 2);
    assert_near(only_race(&checked)->cost_ns, KERNEL_NS);
    report_data_free(&checked);
}

static void neighbours_readers_and_atomics_do_not_race(void **state)
{
    (void)state;

    struct race_case checked = study_new("A0 B1 d0");

    mem_accesses(&checked, "A", ACCESS_WRITE, 0);
    mem_accesses(&checked, "B", ACCESS_WRITE, 1);
    for (int i = 0; i < 2; i++) {
        mem_accesses(&checked, i ? "A" : "B", ACCESS_READ, 2);
        mem_accesses(&checked, i ? "A" : "B", ACCESS_ATOMIC, 3);
        mem_accesses(&checked, i ? "A" : "B", ACCESS_ATOMIC | ACCESS_READ, 4);
    }
    study_run(&checked);
    assert_int_equal(checked.races.races.count, 0);
    assert_true(unchecked_has(&checked, "16 of the trace's 20 ops"));
    report_data_free(&checked);
}

static void one_wait_is_offered_for_all_that_it_fixes(void **state)
{
    (void)state;

    struct race_case checked = study_new("A0 B1 C1 D2 d0");

    mem_accesses(&checked, "A", ACCESS_WRITE, 0);
    mem_accesses(&checked, "B", ACCESS_READ, 0);
    mem_accesses(&checked, "C", ACCESS_READ, 0);
    mem_accesses(&checked, "D", ACCESS_READ, 0);
    study_run(&checked);
    require(checked.races.certain == 3);
    for (int i = 0; i < 3; i++) {
        const struct race *race = &checked.races.races.items[i];

        assert_int_equal(race->conflict.second,
                         sketch_captured_op(checked.trace, (char[]){"BDC"[i], '\0'}, 1));
        assert_int_equal(race->fixed_with, i == 2 ? 0 : NONE);
    }
    report_data_free(&checked);
}

static void doubts_keep_a_race_from_being_certain(void **state)
{
    static const struct {
        const char *script;
        unsigned reading;
        enum uncertainty uncertainty;
    } cases[] = {
        {"A0 B1 d0", ACCESS_READ | SKETCH_CONSERVATIVE, UNCERTAINTY_CONSERVATIVE},
        {"A0 f0 B1 d0", ACCESS_READ, UNCERTAINTY_FREED},
        {"A0 h0 B1 d0", ACCESS_READ, UNCERTAINTY_UNMODELLED},
        {"A0 r0 t1 e0 t0 B1 d0", ACCESS_READ, UNCERTAINTY_THREADS},
        {"f0 h0 A0 B1 d0", ACCESS_READ, UNCERTAINTY_NONE},
    };

    (void)state;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        struct race_case checked = handover_study(cases[i].script, cases[i].reading);

        assert_int_equal(only_race(&checked)->uncertainty, cases[i].uncertainty);
        assert_int_equal(races_proven(&checked.races), !cases[i].uncertainty);
        races_note_replays(&checked.races, &(struct verification){.differing_bytes = 1});
        assert_int_equal(races_proven(&checked.races),
                         cases[i].uncertainty <= UNCERTAINTY_CONSERVATIVE);
        report_data_free(&checked);
    }
}

static void an_opaque_op_races_only_possibly(void **state)
{
    (void)state;

    struct race_case checked = study_new("A0 B1 d0");
    struct capture *capture = checked.trace->capture;

    for (uint32_t nth = 0; nth < 2; nth++) {
        capture->captured_ops.items[sketch_captured_op(checked.trace, "B", nth)].kind =
            CAPTURED_OP_OPAQUE;
        capture->captured_ops.items[sketch_captured_op(checked.trace, "B", nth)].reason =
            names_add(&capture->names, "collectives");
    }
    mem_accesses(&checked, "A", ACCESS_WRITE, 0);
    mem_accesses(&checked, "B", ACCESS_READ, 0);
    study_run(&checked);
    assert_int_equal(only_race(&checked)->uncertainty, UNCERTAINTY_OPAQUE);
    assert_true(unchecked_has(&checked, "collectives (2)"));
    report_data_free(&checked);
}

/* The first captured upload's source is seen changed at the NTH host wait after it, from 1. */
static struct captured_op *upload_make(struct race_case *checked, int nth)
{
    struct trace *trace = checked->trace;
    struct captured_op *upload =
        &trace->capture->captured_ops.items[sketch_captured_op(trace, "U", 0)];
    const struct call *call = &trace->calls.items[trace->ops.items[upload->op].call];

    while (nth)
        nth -= call_waits(++call);
    upload->kind = CAPTURED_OP_COPY;
    upload->from.address = SKETCH_PINNED;
    upload->to.address = BUFFER(0);
    upload->width_bytes = BUFFER_BYTES;
    upload->rows = upload->slices = 1;
    upload->rewritten_ns = call->start_ns;
    sketch_mem_accesses(trace, "U", ACCESS_READ, SKETCH_PINNED, BUFFER_BYTES);
    return upload;
}

static struct race_case rewrite_study(const char *script, int nth, bool downloaded)
{
    struct race_case checked = study_new(script);

    upload_make(&checked, nth);
    if (downloaded)
        sketch_mem_accesses(checked.trace, "A", ACCESS_WRITE, SKETCH_PINNED, BUFFER_BYTES);
    study_run(&checked);
    return checked;
}

static void a_rewrite_races_unless_the_host_had_waited(void **state)
{
    (void)state;

    struct race_case checked = rewrite_study("U0 A1 s1 s0", 2, false);
    const struct race *race = only_race(&checked);
    setting_array settings = {0};
    struct error err = {0};

    assert_true(race_has_host(race) && !race->uncertainty);
    assert_int_equal(race->conflict.size_bytes, BUFFER_BYTES);
    assert_near(race->delay_ns, KERNEL_NS);
    assert_near(race->cost_ns, KERNEL_NS);
    require_ok(!races_list_replays(&checked.races, checked.trace->capture, &settings, &err), &err);
    assert_int_equal(settings.count, 0);
    report_data_free(&checked);

    checked = rewrite_study("U0 A1 s0 s1", 2, false);
    assert_int_equal(checked.races.races.count, 0);
    report_data_free(&checked);

    checked = rewrite_study("A0 U0 s0", 1, true);
    assert_int_equal(checked.races.races.count, 0);
    assert_true(unchecked_has(&checked, "host's reads and writes"));
    report_data_free(&checked);
}

/* As a loader's thread, which reuses a buffer while the main one is inside a long wait. */
static void another_thread_may_wait_and_rewrite_meanwhile(void **state)
{
    (void)state;

    struct race_case checked = study_new("U0 r0 A1 A1 A1 s1 t1 e0 t0");
    struct captured_op *upload = upload_make(&checked, 1);
    struct call *wait =
        &checked.trace->calls.items[trace_call_at(checked.trace, upload->rewritten_ns)];

    wait[1].start_ns = wait->start_ns + 1;
    wait[1].end_ns = wait->end_ns - KERNEL_NS;
    study_run(&checked);
    assert_int_equal(checked.races.races.count, 0);
    report_data_free(&checked);
}

static const char *wait_name(const struct race_case *checked, uint32_t index)
{
    const struct trace *trace = checked->trace;

    return trace_name(trace, trace->calls.items[checked->races.needless.items[index].call].name);
}

static void needless_waits_are_ranked_by_their_gain(void **state)
{
    (void)state;

    /* C needs nothing of B. The device sync alone keeps the next A from B's input. */
    struct race_case checked = handover_study("A0 r0 w1 B1 r1 w2 C2 s2 d0", ACCESS_READ);

    require(checked.races.needless.count == 2);
    assert_int_equal(checked.races.races.count, 0);
    assert_string_equal(wait_name(&checked, 0), "cudaStreamWaitEvent");
    assert_near(checked.races.needless.items[0].gain_ns, KERNEL_NS);
    assert_string_equal(wait_name(&checked, 1), "cudaStreamSynchronize");
    assert_true(checked.races.needless.items[1].gain_ns < KERNEL_NS / 10);
    report_data_free(&checked);
}

static void of_two_waits_for_one_thing_only_one_is_needless(void **state)
{
    (void)state;

    struct race_case checked = handover_study("A0 r0 e0 w1 B1 r1 w0", ACCESS_READ);

    require(checked.races.needless.count == 1);
    assert_string_equal(wait_name(&checked, 0), "cudaEventSynchronize");
    report_data_free(&checked);
}

static void a_wait_for_what_the_host_reads_is_needed(void **state)
{
    (void)state;
    for (int pinned = 0; pinned < 2; pinned++) {
        struct race_case checked = study_new("A0 s0");

        sketch_mem_accesses(checked.trace, "A", ACCESS_WRITE,
                            pinned ? SKETCH_PINNED : SKETCH_DEVICE, 4);
        study_run(&checked);
        assert_int_equal(checked.races.needless.count, !pinned);
        report_data_free(&checked);
    }
}

static void a_wait_before_a_free_or_after_a_download_is_needed(void **state)
{
    (void)state;
    for (int freed = 0; freed < 2; freed++) {
        struct race_case checked = study_new("U0 s0");

        mem_accesses(&checked, "U", ACCESS_READ, 0);
        if (freed)
            checked.trace->capture->regions.items[1].after = NONE;
        else
            checked.trace->shapes.items[checked.trace->ops.items->shape] =
                (struct shape){.direction = DIRECTION_DTOH, .flags = SHAPE_PAGEABLE};
        study_run(&checked);
        assert_int_equal(checked.races.needless.count, 0);
        report_data_free(&checked);
    }
}

static void a_wait_may_be_for_a_kernel_that_was_not_recorded(void **state)
{
    (void)state;

    struct race_case checked = study_new("A0 s0");

    trace_add_anomaly(checked.trace, "launch_without_op", 1, "");
    study_run(&checked);
    assert_int_equal(checked.races.needless.count, 0);
    report_data_free(&checked);
}

/* A call on the legacy stream orders the blocking streams, whatever it waits for. */
static void a_wait_that_orders_blocking_streams_is_needed(void **state)
{
    (void)state;

    struct race_case checked = study_new("A1 r1 w0 B2 r2 w1");

    array_each (stream, &checked.trace->streams)
        stream->kind = stream->id == 10 ? STREAM_LEGACY : STREAM_BLOCKING;
    mem_accesses(&checked, "A", ACCESS_WRITE, 0);
    mem_accesses(&checked, "B", ACCESS_READ, 0);
    study_run(&checked);
    assert_int_equal(checked.races.races.count + checked.races.needless.count, 0);
    report_data_free(&checked);
}

static void a_misplaced_wait_is_not_called_needless(void **state)
{
    (void)state;

    struct race_case checked = handover_study("r0 A0 w1 B1 d0", ACCESS_READ);

    assert_int_equal(checked.races.certain, 1);
    assert_int_equal(checked.races.needless.count, 0);
    report_data_free(&checked);
}

/* Enough that their stream is compared with an op as a whole first. */
#define MANY_OPS " F1 F1 F1 F1 F1 F1 F1 F1 F1 F0 F0 F0 F0 F0 F0 F0 F0 F0"

/* The wait at the end keeps A from the buffer that B read two steps before, which is beyond what
 * two captured steps show. */
static void a_wait_for_buffers_that_take_turns_is_needed(void **state)
{
    static const char *const scripts[] = {"A0 r0 w1 B1 r1 w0",          "A0 r0 w1 B1",
                                          "C2 (( A0 r0 w1 B1 r1 w0",    "C2 (( A0 r0 w1 B1",
                                          "A0 r0 w1 B1 r1 w0" MANY_OPS, "A0 r0 w1" MANY_OPS " B1"};

    (void)state;
    for (size_t i = 0; i < LENGTH(scripts); i++) {
        struct race_case checked = study_new(scripts[i]);

        for (uint32_t turn = 0; turn < 2; turn++) {
            sketch_mem_access(checked.trace, sketch_captured_op(checked.trace, "A", turn),
                              ACCESS_WRITE, BUFFER(turn), BUFFER_BYTES);
            sketch_mem_access(checked.trace, sketch_captured_op(checked.trace, "B", turn),
                              ACCESS_READ, BUFFER(turn), BUFFER_BYTES);
        }
        study_run(&checked);
        assert_int_equal(checked.races.races.count + checked.races.needless.count, 0);
        assert_int_equal(unchecked_has(&checked, "--capture=3"), i % 2);
        report_data_free(&checked);
    }
}

/* A fills three or four buffers ahead of B, so two steps show at most one of the waits' uses. */
static void a_wait_for_a_ring_longer_than_the_capture_is_needed(void **state)
{
    static const char *const scripts[] = {"A0 r0 w1 B1 r1 w0", "A0 B1",
                                          "A0 r0 w1 B1 r1 w0" MANY_OPS, "A0" MANY_OPS " B1"};

    (void)state;
    for (uint32_t i = 0; i < 3 * LENGTH(scripts); i++) {
        struct race_case checked = study_new(scripts[i % LENGTH(scripts)]);
        uint32_t variant = i / LENGTH(scripts), lead = variant ? 2 : 1, ring = variant < 2 ? 3 : 4;

        for (uint32_t turn = 0; turn < 2; turn++) {
            sketch_mem_access(checked.trace, sketch_captured_op(checked.trace, "A", turn),
                              ACCESS_WRITE, BUFFER((turn + lead) % ring), BUFFER_BYTES);
            sketch_mem_access(checked.trace, sketch_captured_op(checked.trace, "B", turn),
                              ACCESS_READ, BUFFER(turn), BUFFER_BYTES);
        }
        study_run(&checked);
        assert_int_equal(checked.races.needless.count, 0);
        assert_int_equal(unchecked_has(&checked, "--capture=3"), i % 2);
        report_data_free(&checked);
    }
}

static char *report_text(const struct race_case *checked, bool json)
{
    static const struct warnings none;
    const struct races_report report = {checked->trace, &checked->races, NULL, &none};
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);

    require(out);
    if (json)
        races_print_json(&report, out);
    else
        races_print(&report, out);
    require(!fclose(out));
    return text;
}

static void the_report_names_both_ops_and_the_wait(void **state)
{
    (void)state;

    struct race_case checked = handover_study("A0 B1 r1 w2 C2 d0", ACCESS_READ);

    races_note_replays(&checked.races, &(struct verification){.differing_bytes = 8, .op = 1});

    char *text = report_text(&checked, false);

    assert_contains(text, "1 race among the 6 ops of 2 captured steps");
    assert_contains(text, "Race 1: 4.00 KiB at 0x7f0000000000, one of 2 alike");
    assert_contains(text, "A writes");
    assert_contains(text, "stream 11, step 5, in step");
    assert_contains(text, "CHANGED 8 B of the result, first in the output of B");
    assert_contains(text, "record an event on stream 10 after the first, and have stream 11");
    assert_contains(text, "cudaStreamWaitEvent of stream 12 for stream 11");
    free(text);
    report_data_free(&checked);
}

/* Graph launches, helpers and the legacy stream: every conflict is in one race, whose waits order
 * it and can be simulated. */
static void random_programs_lose_no_conflict(void **state)
{
    int64_t total = 0;

    (void)state;
    for (uint64_t seed = 0; seed < seeds_wanted(60); seed++) {
        struct race_case checked = {.trace = random_trace(seed)};
        conflict_array conflicts = {0};
        int64_t pairs = 0;

        sketch_capture(checked.trace, 0, checked.trace->steps.count);
        sketch_random_mem_accesses(checked.trace, seed, 256);
        study_run(&checked);
        conflicts_find(&conflicts, checked.model->graph, NULL, NONE);
        array_each (race, &checked.races.races) {
            const struct race *fixer =
                race->fixed_with == NONE ? race : &checked.races.races.items[race->fixed_with];

            pairs += race->pair_count;
            array_each (pair, &race->pairs) {
                bool ordered = false;

                array_each (wait, &fixer->waits)
                    ordered |= wait->first >= pair->first && wait->second <= pair->second;
                assert_true(ordered);
            }
        }
        assert_int_equal(pairs, conflicts.count);
        total += pairs;
        free(report_text(&checked, seed % 2));
        array_free(&conflicts);
        report_data_free(&checked);
    }
    assert_true(total > 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_missing_wait_is_one_race_with_its_delay_and_cost),
        cmocka_unit_test(the_delay_is_the_smallest),
        cmocka_unit_test(the_delay_is_that_of_a_typical_step),
        cmocka_unit_test(every_kind_of_wait_repairs_it),
        cmocka_unit_test(a_race_across_the_boundary_is_fixed_in_every_step),
        cmocka_unit_test(an_op_between_the_steps_is_fixed_in_every_step),
        cmocka_unit_test(neighbours_readers_and_atomics_do_not_race),
        cmocka_unit_test(one_wait_is_offered_for_all_that_it_fixes),
        cmocka_unit_test(doubts_keep_a_race_from_being_certain),
        cmocka_unit_test(an_opaque_op_races_only_possibly),
        cmocka_unit_test(a_rewrite_races_unless_the_host_had_waited),
        cmocka_unit_test(another_thread_may_wait_and_rewrite_meanwhile),
        cmocka_unit_test(needless_waits_are_ranked_by_their_gain),
        cmocka_unit_test(of_two_waits_for_one_thing_only_one_is_needless),
        cmocka_unit_test(a_wait_for_what_the_host_reads_is_needed),
        cmocka_unit_test(a_wait_before_a_free_or_after_a_download_is_needed),
        cmocka_unit_test(a_wait_may_be_for_a_kernel_that_was_not_recorded),
        cmocka_unit_test(a_wait_that_orders_blocking_streams_is_needed),
        cmocka_unit_test(a_misplaced_wait_is_not_called_needless),
        cmocka_unit_test(a_wait_for_buffers_that_take_turns_is_needed),
        cmocka_unit_test(a_wait_for_a_ring_longer_than_the_capture_is_needed),
        cmocka_unit_test(the_report_names_both_ops_and_the_wait),
        cmocka_unit_test(random_programs_lose_no_conflict),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
