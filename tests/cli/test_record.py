"""weir record, start and stop on small C programs: with a fake CUPTI, and again on a GPU."""

import os
import signal
import sys
import time

import pytest
import scenes
from harness import FORMAT_1, WEIR, anomalies, file_limit, rows, value, weir, weir_json
from recorder import needs_scenes
from scenes import SCENES, numbers

pytestmark = needs_scenes


def steps(first, count):
    return [number for step in range(first, first + count) for number in (1 + step % 64, 100, 100)]


def test_events_polls_and_the_legacy_stream_become_edges(recorder):
    recorder.scene("edges")
    scenes.check_edges(recorder.trace)
    assert not list(recorder.scratch.iterdir())


def test_copies_sets_and_launch_attributes(recorder):
    recorder.scene("copies")
    scenes.check_copies(recorder.trace)


def test_graph_launches_have_their_nodes_and_edges(recorder):
    recorder.scene("graph", 3)
    scenes.check_graph(recorder.trace, 3)


@pytest.mark.gpu
def test_child_graphs(real):
    real.scene("nested")
    scenes.check_nested(real.trace)


def test_threads_have_their_own_default_streams(recorder):
    recorder.scene("threads", 2000)
    assert (
        rows(
            recorder.trace,
            """select count(*), count(distinct op.stream), sum(op.stream = call.stream)
           from op join call on call.id = call_id group by tid""",
        )
        == [(6000, 1, 6000)] * 4
    )
    assert value(recorder.trace, "select count(*) from stream where kind = 'blocking'") == 4


def test_forked_workers_that_leave_through_exit_lose_nothing(recorder):
    recorder.scene("workers", 50)
    scenes.check_workers(recorder.trace, 50)


def test_the_recorder_measures_its_own_cost(recorder):
    recorder.scene("steps", 20, options="")
    assert value(recorder.trace, "select value from meta where key = 'overhead'") == "measured"
    assert value(recorder.trace, "select min(overhead_ns) from call where role = 'launch'") > 0


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSEGV, signal.SIGINT])
def test_a_killed_program_leaves_a_trace_that_says_so(recorder, number):
    done = recorder.scene("signal", int(number), status=-number)
    assert "cut short" in done.stderr
    assert numbers(recorder.trace) == steps(0, 10)
    assert "cut" in anomalies(recorder.trace)


def test_signals_reach_the_program(fake):
    with fake.launch(SCENES, "slow", 10000) as launcher:
        fake.await_spool(4)
        launcher.terminate()
        assert launcher.wait(30) == -signal.SIGTERM
    assert numbers(fake.trace)[:9] == steps(0, 3)


def test_the_spool_outlives_a_killed_launcher(fake):
    with fake.launch(SCENES, "slow", 10000) as launcher:
        fake.await_spool(4)
        os.killpg(launcher.pid, signal.SIGKILL)
    [folder] = fake.scratch.iterdir()
    assert str(folder) in fake.record("true").stderr
    assert "cut short" in weir("record", "--from-spool", folder, "-o", fake.trace).stderr
    assert numbers(fake.trace)[:9] == steps(0, 3)


@pytest.mark.parametrize(
    ("scene", "total", "skip", "step"),
    [
        ("steps", 20, 5, ""),
        ("steps", 20, 0, "--step range:st?p"),
        ("unmarked", 20, 5, ""),
        ("unmarked", 9000, 10, ""),
        ("unmarked", 9000, 8000, ""),
    ],
)
def test_a_window_of_steps(recorder, scene, total, skip, step):
    recorder.scene(scene, total, options=f"--keep-overhead --skip {skip} --steps 3 {step}")
    assert numbers(recorder.trace) == steps(skip, 3)
    assert not anomalies(recorder.trace)


def test_a_step_with_both_kinds_of_range_counts_once(recorder):
    recorder.scene("doubled", 12, options="--keep-overhead --skip 4 --steps 3")
    assert numbers(recorder.trace) == [5, 6, 7]


def test_a_call_can_mark_the_steps(fake):
    fake.scene("steps", 9, options="--keep-overhead --skip 3 --steps 6 --step call:cudaLaunchK*")
    assert numbers(fake.trace) == steps(1, 2)


def test_a_window_that_never_opens_is_explained(fake):
    assert "made 4 steps" in fake.scene("steps", 4, options="--skip 10").stderr
    assert "cudaProfilerStart" in fake.scene("steps", options="--window profiler").stderr
    assert "before a window" in fake.scene("steps", options="--after 1h").stderr
    assert not fake.trace.exists()


def test_the_profiler_window(recorder):
    recorder.scene("profiler", options="--keep-overhead --window profiler")
    assert numbers(recorder.trace) == [2, 4]


@pytest.mark.parametrize(
    ("window", "ranges"),
    [
        ("--skip 6 --steps 2", {"second": 6}),
        ("--window profiler", {"first": 15, "early": 15, "second": 15, "late": 15}),
    ],
)
def test_ranges_that_begin_and_end_while_the_window_is_closed(recorder, window, ranges):
    recorder.scene("epochs", 5, options=f"--keep-overhead {window}")
    query = """select name, count(*) from annotation join annotation_op on annotation_id = id
               where name != 'step' group by 1"""
    assert dict(rows(recorder.trace, query)) == ranges
    assert not anomalies(recorder.trace)


def test_ranges_that_overlap_for_ever_take_no_memory(fake):
    def peak_kb(count):
        return int(fake.scene("domains", count, options="--window profiler").stdout.split()[1])

    assert peak_kb(100000) < peak_kb(10) + 20000


def test_an_event_that_a_launch_records_is_not_taken_for_its_earlier_record(recorder):
    assert "launch attributes" in recorder.scene("attribute").stderr
    assert anomalies(recorder.trace) == {"unmodelled_call": 1}
    query = "select r.name from call w join call r on r.id = w.record_id"
    assert rows(recorder.trace, query) == [("weirLaunchEvent",)]


def test_a_stream_that_writes_a_value_is_warned_of(recorder):
    assert "memory values" in recorder.scene("flag").stderr
    assert anomalies(recorder.trace) == {"unmodelled_call": 1}


def test_a_timed_window(fake):
    fake.scene("slow", 200, options="--keep-overhead --after 700ms --duration 300ms")
    assert 0 < len(numbers(fake.trace)) < 3 * 150
    assert set(anomalies(fake.trace)) <= {"unfinished_range"}


def test_start_and_stop_as_often_as_wanted(recorder):
    with recorder.launch(SCENES, "slow", 10000, options="--keep-overhead --wait") as launcher:
        try:
            assert launcher.stdout.readline() == "ready\n"
            assert "no window" in weir("stop", launcher.pid, status=2).stderr
            weir("start", launcher.pid)
            assert "already" in weir("start", launcher.pid, status=2).stderr
            time.sleep(1)
            first = weir("stop", launcher.pid).stdout.strip()
            program = value(first, "select pid from process")
            second = weir_json("start", program, "--duration", "300ms")["trace"]
        finally:
            launcher.terminate()
    assert (first, second) == (str(recorder.trace), str(recorder.trace.with_stem("run-2")))
    for trace in first, second:
        assert numbers(trace) and set(anomalies(trace)) <= {"unfinished_range"}
    assert value(first, "select max(correlation) from op") < value(
        second, "select min(correlation) from op"
    )


def busy_traces(recorder, windows, pause_us):
    with recorder.launch(SCENES, "busy", pause_us, options="--keep-overhead --wait") as launcher:
        try:
            assert [launcher.stdout.readline() for _ in range(4)] == ["ready\n"] * 4
            start = ["start", launcher.pid, "--duration", "100ms"]
            return [weir_json(*start)["trace"] for _ in range(windows)]
        finally:
            launcher.terminate()


@pytest.mark.parametrize("pause_us", [0, 300])
def test_windows_that_close_on_busy_threads_spoil_no_later_ones(recorder, pause_us):
    for trace in busy_traces(recorder, 5, pause_us):
        assert not anomalies(trace)
        scenes.check_busy(trace)


def test_a_call_that_begins_as_its_callback_is_switched_off_is_seen_to_end(fake):
    fake.env["FAKE_CUPTI"] = "late"
    for trace in busy_traces(fake, 20, 0):
        assert not anomalies(trace)


def test_ops_that_share_an_id_are_tied_to_calls_by_their_order(fake):
    fake.env["FAKE_CUPTI"] = "stuck"
    [trace] = busy_traces(fake, 1, 300)
    assert "op_tied_by_order" in anomalies(trace)
    scenes.check_busy(trace)


def test_a_thread_whose_calls_cupti_hides_is_not_lost_in_silence(fake):
    fake.env["FAKE_CUPTI"] = "muted"
    [trace] = busy_traces(fake, 1, 300)
    assert set(anomalies(trace)) == {"op_not_tied"}
    assert value(trace, "select count(distinct stream) from op") == 4


def test_ops_that_share_an_id_get_no_call_where_their_order_is_in_doubt(fake):
    options = "--keep-overhead --skip 5 --steps 3"
    done = fake.scene("steps", 20, options=options, env={"FAKE_CUPTI": "stuck"})
    assert "one id" in done.stderr and "jax.profiler" not in done.stderr
    assert set(anomalies(fake.trace)) == {"op_not_tied"}
    assert value(fake.trace, "select count(call_id) from op") == 0


def test_a_server_whose_graph_was_built_before_the_window(recorder):
    with recorder.launch(SCENES, "server", options="--keep-overhead --wait") as launcher:
        assert launcher.stdout.readline() == "served\n"
        for requests in 2, 3:
            weir("start", launcher.pid)
            for _ in range(requests):
                print(file=launcher.stdin, flush=True)
                assert launcher.stdout.readline() == "served\n"
            trace = weir("stop", launcher.pid).stdout.strip()
            scenes.check_graph(trace, requests)
            assert rows(trace, "select name from annotation") == [("serving",)]


def test_streams_and_status_pass_through(fake):
    script = "import sys; print(input(), sys.argv[1:]); print('aside', file=sys.stderr); exit(7)"
    fake.trace.write_bytes(FORMAT_1.read_bytes())
    done = fake.record(sys.executable, "-c", script, "-o", "--help", input="in\n", status=7)
    assert done.stdout == "in ['-o', '--help']\n"
    assert "aside" in done.stderr and "used no GPU" in done.stderr
    assert fake.trace.read_bytes() == FORMAT_1.read_bytes()


def test_a_program_that_starts_cuda_and_launches_nothing(recorder):
    assert "no trace" in recorder.scene("idle").stderr


def test_another_user_of_cupti(fake, tmp_path):
    assert "another tool" in fake.scene("steps", env={"FAKE_CUPTI": "taken"}, status=3).stderr
    assert "jax.profiler" in fake.scene("steps", env={"FAKE_CUPTI": "stolen"}, status=3).stderr
    nested = fake.record(WEIR, "record", "-o", tmp_path / "inner.sqlite", "true", status=2)
    assert "another tool" in nested.stderr


def test_dropped_records_are_counted(fake):
    assert "6 records were dropped" in fake.scene("steps", 20, env={"FAKE_CUPTI": "drop"}).stderr
    assert anomalies(fake.trace) == {"dropped_record": 6, "launch_without_op": 6}


def test_a_window_has_only_its_own_losses(fake):
    fake.env["FAKE_CUPTI"] = "drop"
    with fake.launch(SCENES, "server", options="--keep-overhead --wait") as launcher:
        assert launcher.stdout.readline() == "served\n"
        for _ in range(2):
            weir("start", launcher.pid)
            for _ in range(5):
                print(file=launcher.stdin, flush=True)
                assert launcher.stdout.readline() == "served\n"
            assert anomalies(weir("stop", launcher.pid).stdout.strip())["dropped_record"] == 2


def test_a_kept_spool_gives_every_window_again(fake, tmp_path):
    fake.env["FAKE_CUPTI"] = "drop"
    options = f"--keep-overhead --wait --spool {tmp_path / 'kept'}"
    with fake.launch(SCENES, "server", options=options) as launcher:
        assert launcher.stdout.readline() == "served\n"
        for requests in 1, 0, 5:
            weir("start", launcher.pid)
            for _ in range(requests):
                print(file=launcher.stdin, flush=True)
                assert launcher.stdout.readline() == "served\n"
            weir("stop", launcher.pid, status=None)
    weir("record", "--from-spool", tmp_path / "kept", "-o", tmp_path / "again")
    found = {path.name: (len(numbers(path)), anomalies(path)) for path in tmp_path.glob("again*")}
    assert found["again"][0] == 18 and found["again"][1]["dropped_record"] == 2
    assert found.keys() == {"again", "again-1"}
    assert found["again-1"] == (4, {"unfinished_range": 1})


def test_a_spool_without_room_does_not_stop_the_program(recorder):
    done = recorder.record("sh", "-c", f"ulimit -f 2048; {SCENES} steps 20000 && echo done")
    assert done.stdout == "done\n" and "cannot write" in done.stderr
    assert numbers(recorder.trace)[:30] == steps(0, 10)
    assert "cut" in anomalies(recorder.trace)


def test_a_trace_without_room_leaves_the_spool(fake):
    script = f"ulimit -f unlimited; {SCENES} steps 10"
    done = fake.record("sh", "-c", script, preexec_fn=file_limit(1 << 16), status=2)
    [folder] = fake.scratch.iterdir()
    assert "cannot write" in done.stderr and str(folder) in done.stderr
    assert [path.name for path in fake.trace.parent.iterdir()] == ["tmp"]
    weir("record", "--from-spool", folder, "-o", fake.trace)
    assert numbers(fake.trace) == steps(0, 10)


def test_bad_usage(fake):
    assert "cannot run" in fake.record("no-such-program", status=2).stderr
    assert "one kind" in fake.record("true", options="--wait --steps 2", status=2).stderr
    assert "range:" in fake.record("true", options="--steps 2 --step host", status=2).stderr
    assert "cannot write" in weir("record", "-o", "/no/folder/x", "true", status=2).stderr
    assert "not running under" in weir("stop", os.getpid(), status=2).stderr
    assert not list(fake.scratch.iterdir())
