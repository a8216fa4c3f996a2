"""weir run: changes to the running program, and the live engine."""

import json
import os
import signal
import subprocess

import pytest
from fake_gpu import logged
from harness import BUILD, TRACES, WEIR, await_true, lives, run, value, weir, weir_json
from recorder import needs_scenes

CHANGED = BUILD / "tests" / "changed"
UNCLEAR = "--workers 2 --as processes"


def change(recorder, options, *program, env=None, **more):
    done = weir("run", *options.split(), "--", *program, env=recorder.env | (env or {}), **more)
    assert not list(recorder.scratch.iterdir())
    return done


def scene(recorder, options, words, **more):
    return change(recorder, options, CHANGED, *words.split(), **more)


def compare(recorder, options, words):
    return json.loads(scene(recorder, f"--compare --json --rounds 2 {options}", words).stdout)


def stream_ids(recorder, words, *numbers):
    """The streams of the launches with these numbers, as a recording shows them."""
    recorder.record(CHANGED, *words.split())
    query = "select distinct stream from op where grid_x = ?"
    return [value(recorder.trace, query, number) for number in numbers]


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ("--graph", "--graph"),
        ("--fuse kernel:a", "--fuse"),
        ("--scale kernel:a=0.5", "--scale"),
        ("--pin kernel:a", "--pin"),
        ("--drop-sync call:a", "--drop-sync"),
        ("--independent range:a --streams 2", "--independent"),
        ("--workers 2 --as threads", "--as"),
        ("--workers 2", "--workers"),
        ("--as processes", "--as"),
        ("--workers 2 --as processes --devices 2", "--devices"),
        ("--delay sql:1=1ms", "--delay"),
        ("--priority comm=-1", "--priority"),
        ("--merge 4312/0/7,13", "--merge"),
        ("--merge 7,13 --streams 1", "--streams"),
    ],
)
def test_a_change_that_cannot_be_made_live_is_refused_before_the_program_starts(options, named):
    done = weir("run", *options.split(), "--", "echo", "started", status=2)
    assert f"{named} cannot be made live" in done.stderr and not done.stdout


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--queues 1,2 true", "one value"),
        ("--json true", "--json needs --compare"),
        ("--compare --rounds 1 true", "--rounds"),
        ("--compare", "name a program"),
        ("--workers 2 --as processes /no/such/program", "cannot run /no/such/program"),
    ],
)
def test_bad_usage(words, cause):
    assert cause in weir("run", *words.split(), status=2).stderr


def test_the_help_lists_only_changes_that_can_be_made_live():
    text = weir("run", "--help").stdout
    assert "--merge" in text and "--fuse" not in text


def test_the_program_keeps_its_streams_and_its_status():
    done = weir("run", "--", "sh", "-c", "cat; echo late >&2; exit 7", input="early", status=7)
    assert (done.stdout, done.stderr) == ("early", "late\n")


def test_workers_run_at_once_and_one_failure_is_the_status(tmp_path):
    script = """touch $$; until [ $(ls | wc -l) = 3 ]; do sleep 0.05; done
        [ $(ls | head -1) != $$ ] || exit 5"""
    weir("run", "--workers", 3, "--as", "processes", "sh", "-c", script, cwd=tmp_path, status=5)


def test_a_signal_reaches_every_worker(tmp_path):
    words = ["run", "--workers", "2", "--as", "processes", "sh", "-c", "touch $$; exec sleep 100"]
    with subprocess.Popen([WEIR, *words], cwd=tmp_path) as launcher:
        await_true(lambda: len(os.listdir(tmp_path)) == 2)
        launcher.terminate()
        assert launcher.wait(30) == -signal.SIGTERM
    assert not any(lives(pid) for pid in os.listdir(tmp_path))


@needs_scenes
class TestChanges:
    def test_queues_are_set_unless_the_program_sets_its_own(self, recorder):
        variable = "CUDA_DEVICE_MAX_CONNECTIONS"
        assert change(recorder, "--queues 3", "printenv", variable).stdout == "3\n"
        done = change(recorder, "--queues 3", "env", f"{variable}=2", CHANGED, "pdl", status=2)
        assert "--queues cannot be made live" in done.stderr and done.stdout == "allowed 1\n"

    @pytest.mark.parametrize(
        "words",
        [
            "plain plain",
            "plain plain thread",
            "plain plain destroy",
            "plain plain capture",
            "plain plain poll",
            "legacy plain",
            "plain legacy",
            "blocking blocking",
            "per-thread plain",
        ],
    )
    def test_on_one_stream_nothing_overtakes(self, recorder, words):
        assert run(CHANGED, "overtake", *words.split(), env=recorder.env).stdout == "overtaken\n"
        done = scene(recorder, "--streams 1", f"overtake {words}")
        assert (done.stdout, done.stderr) == ("in order\n", "")

    def test_only_the_named_streams_are_merged(self, recorder):
        words = "overtake plain plain third"
        first, second, third = stream_ids(recorder, words, 1, 2, 3)
        for options, seen in [
            (f"--merge {first},{second}", "in order\n"),
            (f"--merge {first},{third}", "overtaken\n"),
            (f"--merge {first},{third} --merge */0/{second},{third}", "in order\n"),
        ]:
            assert scene(recorder, options, words).stdout == seen

    def test_streams_are_folded_in_the_order_of_their_first_ops(self, recorder):
        done = scene(recorder, "--streams 2", "overtake plain plain")
        assert done.stdout == "overtaken\n"

    def test_merged_streams_that_wait_for_each_other_are_separated_again(self, recorder):
        done = scene(recorder, "--streams 1", "handshake", status=2)
        assert done.stdout == "met\n" and "--streams cannot be made live" in done.stderr
        assert "separated again" in done.stderr

    @pytest.mark.parametrize(
        ("words", "cause"),
        [
            ("per-thread plain thread", "per-thread default stream"),
            ("plain plain capture launch", "parallel branches"),
        ],
    )
    def test_what_cannot_be_merged_is_refused_and_the_program_goes_on(self, recorder, words, cause):
        done = scene(recorder, "--streams 1", f"overtake {words}", status=2)
        assert cause in done.stderr and done.stdout

    def test_no_order_is_added_through_the_legacy_stream(self, recorder):
        words = "overtake legacy plain third"
        first, second = stream_ids(recorder, words, 1, 2)
        done = scene(recorder, f"--merge {first},{second}", words, status=2)
        assert "a blocking stream" in done.stderr and done.stdout == "overtaken\n"

    @pytest.mark.parametrize(
        ("options", "priorities"),
        [
            ("--priority range:first=-2", "-2 0\n"),
            ("--priority kernel:weir*=-1 --priority range:first=-2", "-2 -1\n"),
        ],
    )
    def test_a_match_gives_its_stream_the_priority(self, recorder, options, priorities):
        assert scene(recorder, options, "priority").stdout == priorities

    @pytest.mark.parametrize(
        ("priority", "words", "cause"),
        [(-100, "priority", "priorities go from"), (-1, "priority capture", "inside a CUDA graph")],
    )
    def test_a_priority_that_would_not_hold_is_refused(self, recorder, priority, words, cause):
        done = scene(recorder, f"--priority kernel:weir*={priority}", words, status=2)
        assert cause in done.stderr

    @pytest.mark.parametrize("words", ["pdl", "pdl constant"])
    def test_no_pdl_leaves_the_programs_attribute_as_it_was(self, recorder, words):
        done = scene(recorder, "--no-pdl", words)
        assert (done.stdout, done.stderr) == ("allowed 1\n", "")

    @pytest.mark.parametrize(("options", "launches"), [("", 2), ("--no-pdl", 0)])
    def test_with_no_pdl_the_driver_sees_none(self, fake, tmp_path, options, launches):
        scene(fake, options, "pdl", env={"FAKE_CUDA_LOG": tmp_path / "log"})
        assert len(logged(tmp_path / "log", "programmatic")) == launches

    @pytest.mark.parametrize(
        ("options", "cause"),
        [
            ("--delay range:none=1ms", "'range:none' matched nothing"),
            ("--priority range:none=-1", "'range:none' matched nothing"),
            ("--no-pdl", "--no-pdl changed nothing"),
            ("--merge 998,999", "nothing on stream 998"),
            ("--streams 8", "more streams cannot be made live"),
        ],
    )
    def test_a_change_that_did_nothing_is_named_and_gets_no_verdict(self, recorder, options, cause):
        assert cause in scene(recorder, options, "fork 30 marked").stderr
        done = scene(recorder, f"--compare {options}", "fork 30 marked", status=2)
        assert cause in done.stderr and not done.stdout


@needs_scenes
class TestComparison:
    """A step takes 11 ms on the GPU's clock, which a busy host does not disturb."""

    @pytest.mark.parametrize(
        ("options", "words", "step_ms"),
        [
            ("--streams 1", "fork 40 marked", 21),
            ("--delay kernel:Memset*=22ms --step call:cudaMemsetAsync", "fork 40", 33),
            ("--delay range:step=11ms --step range:step", "fork 40 marked", 22),
        ],
    )
    def test_a_slower_step_is_measured(self, recorder, options, words, step_ms):
        answer = compare(recorder, options, words)
        assert (answer["engine"], answer["rounds"]) == ("live", 2) and answer["gpu"]
        assert answer["baseline"]["step_p50_ns"] == pytest.approx(11e6, rel=0.1)
        assert answer["changed"]["step_p50_ns"] == pytest.approx(step_ms * 1e6, rel=0.1)
        assert answer["step_speedup_low"] < answer["step_speedup"] < answer["step_speedup_high"]
        assert answer["step_speedup"] < 1

    def test_the_steps_of_all_workers_count_and_an_endless_program_is_ended(self, recorder):
        answer = compare(recorder, "--workers 2 --as processes --end", "fork 100000000 waiting")
        assert (answer["baseline"]["workers"], answer["changed"]["workers"]) == (1, 2)
        each = 1e9 / answer["changed"]["step_ns"]
        assert answer["changed"]["steps_per_s"] == pytest.approx(2 * each, rel=0.2)
        assert answer["speedup"] is None

    def test_merged_streams_that_share_the_gpu_are_never_called_slower(self, fake):
        answer = compare(fake, "--streams 1 --workers 2 --as processes", "fork 40 marked waiting")
        assert answer["step_speedup_high"] >= 100 * answer["step_speedup"]

    def test_only_steps_that_all_runs_have_timed_are_compared(self, fake):
        steps = '$([ "$CUDA_DEVICE_MAX_CONNECTIONS" = 3 ] && echo 40 || echo 20)'
        script = f'"$0" fork {steps} marked growing'
        done = change(fake, "--compare --json --rounds 2 --queues 3", "sh", "-c", script, CHANGED)
        answer = json.loads(done.stdout)
        assert answer["baseline"]["steps"] == answer["changed"]["steps"]
        assert answer["step_speedup"] == pytest.approx(1, rel=0.1)

    def test_the_text_is_like_a_replays_and_rounds_take_turns(self, fake):
        done = scene(fake, "--compare --rounds 2 --streams 1", "fork 30 marked")
        assert done.stdout.startswith("--streams 1\nSteady steps: speed-up 0.")
        turns = [line.split()[5] for line in done.stderr.splitlines() if " round " in line]
        assert turns == ["unchanged:", "changed:", "changed:", "unchanged:"]

    @pytest.mark.parametrize(
        ("changed", "status", "cause"),
        [
            ("echo broken >&2; exit 3", 1, "broken\nweir: the changed program ended with status 3"),
            ("sleep 100", 1, "the changed program had not ended"),
            ("true", 2, "fewer than 3 steady steps"),
            (f"{BUILD}/tests/loop 200", 2, "unlike steps"),
        ],
    )
    def test_runs_that_cannot_be_compared_give_no_answer(self, fake, changed, status, cause):
        unchanged = '"$0" fork 30 marked'
        script = f'if [ "$CUDA_DEVICE_MAX_CONNECTIONS" = 3 ]; then {changed}; else {unchanged}; fi'
        options = "--compare --queues 3 --timeout 5s"
        done = change(fake, options, "sh", "-c", script, CHANGED, status=status)
        assert cause in done.stderr and not done.stdout


@pytest.mark.parametrize("command", ["simulate", "sweep"])
def test_an_unclear_answer_names_the_run_that_would_settle_it(command):
    words = [command, TRACES / "decode.sqlite", *UNCLEAR.split()]
    expected = f"weir run {UNCLEAR} --compare -- PROGRAM"
    answer = weir_json(*words)
    answer = answer["settings"][1] if command == "sweep" else answer
    assert (answer["verdict"], answer["live_command"]) == ("unclear", expected)
    assert expected in weir(*words).stdout


@pytest.mark.parametrize(
    ("options", "verdict"),
    [("--delay host=10us", "slower"), ("--workers 2 --as gil-threads", "unclear")],
)
def test_no_run_is_named_where_it_would_not_help(options, verdict):
    answer = weir_json("simulate", TRACES / "decode.sqlite", *options.split())
    assert (answer["verdict"], answer["live_command"]) == (verdict, None)
