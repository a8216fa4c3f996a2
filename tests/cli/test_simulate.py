"""weir simulate, on programs whose answers can be worked out by hand."""

from itertools import pairwise

import programs
import pytest
from harness import TRACES, rows, value, weir, weir_json

SPREAD = ["--independent", "range:branch", "--streams", "4"]
RUN_KEYS = {"span_ns", "span_low_ns", "span_high_ns", "steps", "step_ns", "steps_per_s"}

# A program, its changes, and the speed-up of its steady steps.
CASES = [
    (programs.branches, [], 1),
    (programs.branches, SPREAD, 4),
    (programs.branches, ["--delay", "range:branch=1ms"], 0.5),
    (programs.branches, ["--scale", "kernel:softmax=0.5"], 2),
    (programs.branches, ["--priority", "stream:7=-1"], 1),
    (programs.branches, ["--no-pdl"], 1),
    (programs.branches, ["--workers", "2", "--as", "threads"], 2),
    (programs.branches, ["--workers", "2", "--as", "gil-threads"], 2),
    (programs.branches, ["--workers", "3", "--as", "processes", "--devices", "3"], 3),
    (programs.branches, [*SPREAD, "--graph", "--delay", "range:branch=1ms"], 2),
    (programs.launch_bound, ["--graph"], 6),
    (programs.launch_bound, ["--scale", "host=0.5"], 20 / 12),
    (programs.launch_bound, ["--delay", "call:cudaLaunchKernel=20us"], 0.5),
    (programs.stop_and_go, ["--drop-sync", "range:log"], 2),
    (programs.many_streams, ["--streams", "1"], 1 / 8),
    (programs.many_streams, ["--merge", "13,14,15,16"], 0.4),
    (programs.many_streams, ["--queues", "32"], 1.5),
]


@pytest.mark.parametrize(("program", "changes", "speedup"), CASES)
def test_a_change_is_predicted_and_written_as_a_trace(tmp_path, program, changes, speedup):
    out = tmp_path / "out.sqlite"
    profile = program(tmp_path / "in.json")
    first = weir_json("simulate", profile, "--keep-overhead", *changes, "-o", out)
    assert first["engine"] == "simulate"
    assert first["step_speedup"] == pytest.approx(speedup, rel=0.15)
    assert first["step_speedup_low"] <= first["step_speedup"] <= first["step_speedup_high"]
    for run in (first["recorded"], first["baseline"], first["changed"]):
        assert run.keys() >= RUN_KEYS
        assert run["span_low_ns"] <= run["span_ns"] <= run["span_high_ns"]
    spans = first["baseline"]["span_ns"] / first["changed"]["span_ns"]
    assert first["speedup"] == pytest.approx(spans)

    assert value(out, "select max(end_ns) - min(start_ns) from op") == first["changed"]["span_ns"]
    second = weir_json("simulate", out)
    assert second["recorded"]["step_ns"] == first["changed"]["step_ns"]
    assert any("came from `weir simulate`" in warning for warning in second["warnings"])


recordings = pytest.mark.parametrize(
    "trace", sorted(TRACES.glob("*.sqlite")), ids=lambda path: path.stem
)


@recordings
def test_no_change_has_no_effect_and_a_tiny_one_a_tiny_effect(trace):
    nothing = ["--delay=kernel:*=0us", "--scale=kernel:*=1", "--scale=host=1"]
    same = weir_json("simulate", trace, *nothing)
    assert same["changed"]["span_ns"] == same["baseline"]["span_ns"]
    for change in ("--delay=kernel:*=1ns", "--delay=range:*=1ns", "--scale=kernel:*=1.001"):
        answer = weir_json("simulate", trace, change)
        assert (answer["speedup"], answer["step_speedup"]) == pytest.approx((1, 1), rel=0.02)


@recordings
def test_more_delay_is_never_faster(trace):
    settings = weir_json("sweep", trace, "--delay=kernel:*=0us,1us,5us,30us,200us")["settings"]
    runs = [setting["changed"] for setting in settings]
    assert all(run["span_low_ns"] <= run["span_ns"] <= run["span_high_ns"] for run in runs)
    assert all(more["span_ns"] > 0.995 * less["span_ns"] for less, more in pairwise(runs))


@recordings
@pytest.mark.parametrize("change", ["--graph", "--delay=kernel:*=20us"])
def test_a_written_prediction_has_the_recorded_ops_in_a_possible_order(tmp_path, trace, change):
    out = tmp_path / "out.sqlite"
    weir("simulate", trace, change, "-o", out)
    ops = "select pid, name, count(*) from op where kind != 'delay' group by 1, 2"
    assert rows(out, ops) == rows(trace, ops)
    before_launch = """select count(*) from op join call on call.id = call_id
        where op.start_ns < call.start_ns"""
    before_source = """select count(*) from edge join op a on a.id = src join op b on b.id = dst
        where b.start_ns < a.start_ns"""
    assert (value(out, before_launch), value(out, before_source)) == (0, 0)


@pytest.mark.parametrize(
    ("program", "change", "rewritten"),
    [
        (programs.launch_bound, "--delay=call:cudaLaunchKernel=30us", {"host_us": 46}),
        (programs.launch_bound, "--scale=kernel:*=100", {"kernel_us": 300}),
        (programs.many_streams, "--streams=1", {"streams_used": 1}),
    ],
)
def test_a_prediction_matches_the_rewritten_program(tmp_path, program, change, rewritten):
    """programs.py times the rewritten program itself, with no code of weir's."""
    answer = weir_json("simulate", program(tmp_path / "in.json"), "--keep-overhead", change)
    weir("import", program(tmp_path / "new.json", **rewritten), "-o", tmp_path / "new.sqlite")
    span_ns = value(tmp_path / "new.sqlite", "select max(end_ns) - min(start_ns) from op")
    assert answer["changed"]["span_ns"] == pytest.approx(span_ns, rel=0.01)


def test_pinned_copies_are_faster_and_are_written_as_pinned(tmp_path):
    out = tmp_path / "out.sqlite"
    profile = programs.uploads(tmp_path / "in.json")
    assert weir_json("simulate", profile, "--pin", "sql:pageable", "-o", out)["verdict"] == "faster"
    assert rows(out, "select distinct pageable from op where kind = 'copy'") == [(0,)]


def test_the_written_trace_has_the_delays_streams_ranges_and_edges(branches, tmp_path):
    out = tmp_path / "out.sqlite"
    weir("simulate", branches, *SPREAD, "--delay", "range:branch=100us", "-o", out)
    assert value(out, "select count(distinct stream) from op") == 5
    assert rows(
        out,
        """select op.kind, count(*) from annotation a join annotation_op on annotation_id = a.id
           join op on op.id = op_id where a.name = 'branch' group by 1""",
    ) == [("delay", 24), ("kernel", 48)]
    joined = "select count(*) from edge join op on op.id = dst where name = 'join'"
    assert value(out, joined) == 24
    assert value(out, "select value from meta where key = 'producer'") == "simulate"
    assert "--streams 4" in value(out, "select value from meta where key = 'changes'")


def test_set_up_dilutes_the_span_but_not_the_steps(tmp_path):
    profile = programs.branches(tmp_path / "in.json", set_up_us=2_000_000)
    answer = weir_json("simulate", profile, *SPREAD)
    assert answer["speedup"] < 1.05
    assert answer["step_speedup"] > 3
    lines = weir("simulate", profile, *SPREAD).stdout.splitlines()
    assert lines[1].startswith("Steady steps: speed-up 3.") and lines[1].endswith("faster.")
    assert "4.01 ms to 1.04 ms. For the whole trace the speed-up is 1.0" in lines[2]


def test_unlike_steps_are_reported_apart(tmp_path):
    program = programs.Program()
    for number in program.steps(8):
        for _ in range(5):
            program.kernel(*(("prefill", 2000) if number == 0 else ("decode", 100)))
    profile = program.save(tmp_path / "in.json")
    changed = weir_json("simulate", profile, "--scale", "kernel:prefill=0.5")["changed"]
    assert changed["steps"] == 7
    assert changed["step_ns"] == pytest.approx(500_000, rel=0.05)
    [group] = changed["groups"]
    assert (group["steps"], group["ops"]) == (1, 5)
    assert group["step_ns"] == pytest.approx(5_000_000, rel=0.05)
    assert "  ProfilerStep#0 " in weir("simulate", profile).stdout
    assert "with warm-up and rare steps: 1.1" in weir("advise", profile).stdout
    assert "7 steady steps of 8" in weir("sweep", profile, "--scale", "kernel:prefill=1,2").stdout


def test_step_chooses_the_steps(branches):
    assert weir_json("simulate", branches, "--step", "range:branch")["baseline"]["steps"] >= 18


def test_the_text_names_the_engine_and_calls_no_difference_that(branches):
    text = weir("simulate", branches, "--queues", "4").stdout
    assert "no real difference" in text
    assert "Simulated for NVIDIA H100" in text
    assert "not a measurement" in weir("simulate", branches, "--queues", "4", "--verbose").stdout


@pytest.mark.parametrize(
    ("blocks", "streams", "may_halve"), [(1, 4, True), (1, 1, False), (10560, 4, False)]
)
def test_the_bounds_allow_for_small_kernels_that_lose_the_cache(
    tmp_path, blocks, streams, may_halve
):
    trace = programs.branches(tmp_path / "branches.json", blocks)
    answer = weir_json("simulate", trace, "--independent", "range:branch", "--streams", streams)
    assert (answer["step_speedup"] > 1.5 * answer["step_speedup_low"]) == may_halve


def test_an_answer_repeats(branches):
    assert weir_json("simulate", branches, *SPREAD) == weir_json("simulate", branches, *SPREAD)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--streams", "1,2"], "weir sweep"),
        (["--streams", "0"], "--streams"),
        (["--streams", "4"], "--independent"),
        (["--delay", "range:branch=5"], "unit"),
        (["--delay", "range:brunch=1ms"], "branch"),
        (["--gpu-profile", "/nonexistent/profile"], "/nonexistent/profile"),
        (["--step", "range:nothing"], "matches nothing"),
        (["second.sqlite"], "second trace"),
    ],
)
def test_bad_arguments_leave_the_output_alone(branches, tmp_path, arguments, message):
    out = tmp_path / "out.sqlite"
    weir("import", branches, "-o", out)
    kept = out.read_bytes()
    done = weir("simulate", branches, *arguments, "-o", out, "--json", status=2)
    assert message in done.stderr and not done.stdout
    assert out.read_bytes() == kept
    assert sorted(tmp_path.iterdir()) == [branches, out]


def test_the_trace_is_needed_and_is_never_the_output(branches):
    assert "name a trace" in weir("simulate", status=2).stderr
    before = branches.read_bytes()
    weir("simulate", branches, "-o", branches, status=2)
    assert branches.read_bytes() == before


def test_a_server_s_idle_time_is_left_out(tmp_path):
    program = programs.Program()
    for number in range(12):
        program.work({0: 300_000, 3: 150_000, 8: 450_000}.get(number, 5))
        with program.range("step"):
            program.kernel("model", 1000)
            program.sync()
    profile = program.save(tmp_path / "in.json")
    answer = weir_json("simulate", profile, "--scale", "kernel:model=0.5")
    assert answer["changed"]["idle_ns"] == pytest.approx(600_000_000, rel=0.01)
    assert (answer["speedup"], answer["step_speedup"]) == pytest.approx((2, 2), rel=0.05)
    assert "idle between requests" in weir("simulate", profile).stdout


def test_kernels_without_launches_are_no_added_worker(tmp_path):
    program = programs.Program()
    for _ in range(10):
        program.work(100)
        program.kernel("tiny", 5)
    program.events = [event for event in program.events if event["cat"] == "kernel"]
    baseline = weir_json("simulate", program.save(tmp_path / "in.json"))["baseline"]
    assert baseline["span_high_ns"] < 1.15 * baseline["span_ns"]


def test_a_few_steps_in_time_slices_prove_no_gain_beyond_the_workers(tmp_path):
    profile = programs.launch_bound(tmp_path / "in.json")
    assert (
        weir_json("simulate", profile, "--workers", 2, "--as", "processes")["step_speedup_low"] < 2
    )


def test_absurd_times_give_an_answer_or_an_error(branches, tmp_path):
    assert "years" in weir("simulate", branches, "--delay", "kernel:*=700h", status=2).stderr
    program = programs.Program()
    program.kernel("nothing", 0)
    answer = weir_json("simulate", program.save(tmp_path / "zero.json"), "--scale", "kernel:*=0")
    assert (answer["speedup"], answer["step_speedup"]) == (1, None)


def test_every_reader_takes_a_prediction(branches, tmp_path):
    out = tmp_path / "out.sqlite"
    weir("simulate", branches, *SPREAD, "--workers", 2, "--as", "processes", "-o", out)
    assert weir("sql", out, "select count(distinct pid) from op", "--csv").stdout.split()[-1] == "2"
    assert "softmax" in weir("report", out).stdout
    assert "softmax" in weir("advise", out).stdout
    weir("compare", out, out)
    weir("view", branches, out, "-o", tmp_path / "out.html")
    weir("export", out, "-o", tmp_path / "out.json.gz")
