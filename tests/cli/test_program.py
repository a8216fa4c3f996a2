"""weir COMMAND -- PROGRAM, and the window of the steady state that it records."""

import json
import os
import re
import subprocess
import threading
from contextlib import contextmanager

import pytest
from fake_gpu import fake as fake_env
from harness import BUILD, TRACES, WEIR, lives, rows, value, weir, weir_json
from recorder import needs_scenes
from scenes import SCENES, TOY

pytestmark = needs_scenes

LOOP = BUILD / "tests" / "loop"
OPS = 7  # in each of its steps


def ask(recorder, command, *words, **more):
    return weir(command, *words, env=recorder.env, cwd=recorder.trace.parent, **more)


@contextmanager
def running(recorder, *words):
    with subprocess.Popen(
        [WEIR, *map(str, words)],
        env={**os.environ, **recorder.env},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as launcher:
        watchdog = threading.Timer(120, launcher.terminate)
        watchdog.start()
        try:
            yield launcher
        finally:
            watchdog.cancel()
            launcher.stdin.close()
            launcher.stdout.read()


def read_until(launcher, text):
    assert any(text in line for line in launcher.stdout), text


def recorded_steps(trace):
    found = rows(trace, "select grid_x - 1000 from op where grid_x >= 1000 order by start_ns")
    return [number for (number,) in found]


def meta(trace):
    return dict(rows(trace, "select key, value from meta"))


@pytest.mark.parametrize("how", ["", "threads"])
def test_the_window_holds_whole_steps_from_after_the_warm_up(recorder, how):
    recorder.record(LOOP, 400, how, options="--window steady")
    steps = recorded_steps(recorder.trace)
    assert steps == list(range(steps[0], steps[0] + len(steps)))
    assert 15 < steps[0] < 60 and 12 <= len(steps) <= 100
    assert value(recorder.trace, "select count(*) from op") == OPS * len(steps)
    assert int(meta(recorder.trace)["pace_ns"]) >= 6 * 200_000


def test_the_pace_leaves_out_what_a_capture_does_in_every_step(fake):
    """Following the graph's amendment takes the recorder 280 us, which is over half of the step."""
    fake.env = fake.env | fake_env(fault="slow:cuGraphKernelNodeGetAttribute")
    fake.record(TOY, "amended", 200, options="--window steady --capture")
    recorded_ns = weir_json("simulate", fake.trace)["recorded"]["step_p50_ns"]
    assert int(meta(fake.trace)["pace_ns"]) < recorded_ns - 100_000


@pytest.mark.parametrize("command", ["advise", "races"])
def test_a_quick_program_of_thirty_steps_is_captured(fake, command):
    ask(fake, command, "-o", fake.trace, "--", LOOP, 30)
    assert value(fake.trace, "select count(*) from deed") >= 2 * OPS


def test_a_program_that_ends_inside_the_window_keeps_its_last_steps(fake):
    fake.record(LOOP, 60, options="--window steady")
    assert recorded_steps(fake.trace)[-1] == 59


@pytest.mark.parametrize("command", ["report", "advise", "view"])
def test_steps_that_still_compile_are_waited_out(recorder, command):
    done = ask(recorder, command, "-o", recorder.trace, "--", LOOP, 1000, "compiling")
    steps = recorded_steps(recorder.trace)
    assert steps[0] >= 40
    assert "compiling" not in done.stderr and "no capture" not in done.stderr
    assert value(recorder.trace, "select count(*) from op") == OPS * len(steps)
    assert command == "view" or int(meta(recorder.trace)["pace_ns"]) >= 6 * 200_000


def test_a_loop_that_only_compiles_gets_an_answer_that_says_so(fake):
    done = ask(fake, "report", "--json", "--", LOOP, 40, "compiling")
    assert json.loads(done.stdout)["step_ns"] > 5_000_000
    assert "includes compiling" in done.stderr


def test_report_keeps_the_trace_under_a_printed_name(recorder):
    done = ask(recorder, "report", "--json", "--", LOOP, 200)
    [name] = re.findall(r"wrote (weir-\d+\.sqlite)", done.stderr)
    trace = recorder.trace.parent / name
    answer = json.loads(done.stdout)
    assert "done" in done.stderr
    assert answer["step_ns"] == weir_json("report", trace)["step_ns"] > 6 * 190_000
    assert value(trace, "select count(*) from step") == len(recorded_steps(trace))


def test_the_answer_comes_while_the_program_runs(fake):
    with running(fake, "report", "-o", fake.trace, "--", LOOP, 200, "linger") as launcher:
        read_until(launcher, "ritical path")
        assert lives(value(fake.trace, "select pid from process"))
    assert launcher.returncode == 0


def test_end_ends_the_program_also_under_a_shell(fake):
    script = f"{LOOP} 1000000000; echo survived"
    done = ask(fake, "advise", "--end", "-o", fake.trace, "--", "sh", "-c", script)
    assert "survived" not in done.stdout and "step" in done.stdout
    assert not lives(value(fake.trace, "select pid from process"))
    assert "cut" not in meta(fake.trace)


def test_advise_captures_unless_the_gpu_is_too_full(fake):
    ask(fake, "advise", "-o", fake.trace, "--", LOOP, 80)
    assert value(fake.trace, "select count(*) from deed") > 0
    fake.env["FAKE_CUDA_FREE"] = str(1 << 20)
    done = ask(fake, "advise", "-o", fake.trace, "--", LOOP, 80)
    assert "more streams are not tried" in done.stderr
    assert not rows(fake.trace, "select 1 from sqlite_schema where name = 'deed'")


@pytest.mark.parametrize(("scene", "status"), [("unawaited", 1), ("unawaited-fixed", 0)])
def test_races_gives_its_verdict_as_the_status(recorder, scene, status):
    done = ask(recorder, "races", "--json", "--", TOY, scene, 40, status=status)
    assert bool(json.loads(done.stdout)["races"]) == bool(status)


def test_view_writes_a_page_beside_the_trace_even_without_a_loop(fake):
    ask(fake, "view", "-o", fake.trace, "--", SCENES, "edges")
    assert value(fake.trace, "select count(*) from op") == 8
    assert "<canvas" in fake.trace.with_suffix(".html").read_text()
    ask(fake, "view", "-o", "page.html", "--", LOOP, 100)
    assert fake.trace.with_name("page.html").exists()
    assert len(list(fake.trace.parent.glob("weir-*.sqlite"))) == 1


def test_a_named_step_is_followed(fake):
    ask(fake, "report", "-o", fake.trace, "--step", "call:cudaStreamSynchronize", "--", LOOP, 200)
    assert rows(fake.trace, "select distinct name from step") == [("cudaStreamSynchronize",)]


def test_a_program_without_a_loop_is_told_what_to_do(fake):
    done = ask(fake, "report", "--", SCENES, "edges", status=2)
    assert "no loop" in done.stderr and "weir record" in done.stderr
    assert not list(fake.trace.parent.glob("*.sqlite"))


def test_the_status_of_a_program_that_fails_passes_through(fake):
    ask(fake, "report", "--", "sh", "-c", "exit 7", status=7)
    assert "step" in ask(fake, "report", "--", "sh", "-c", f"{LOOP} 200; exit 7", status=7).stdout


def test_a_capture_that_is_held_up_is_told_of_at_once(fake):
    words = "record", "--capture", "--keep-overhead", "-o", fake.trace, "--", LOOP, 50, "building"
    with running(fake, *words) as launcher:
        read_until(launcher, "due but has not begun")


def test_a_marker_that_never_comes_is_told_of_while_the_program_runs(fake):
    words = "record", "--capture", "--step", "range:typo", "-o", fake.trace
    with running(fake, *words, "--keep-overhead", "--", LOOP, 20, "linger") as launcher:
        read_until(launcher, "the capture has not begun")


def test_an_unmarked_program_is_captured_after_a_few_steps(recorder):
    recorder.record(LOOP, 30, options="--keep-overhead --capture")
    query = "select count(distinct op.step), count(*) from deed join op on op.id = deed.op_id"
    assert rows(recorder.trace, query) == [(2, 2 * OPS)]


def test_dashes_still_protect_the_name_of_a_trace(tmp_path):
    (tmp_path / "-odd.sqlite").write_bytes((TRACES / "decode.sqlite").read_bytes())
    assert "step" in weir("report", "--", "-odd.sqlite", cwd=tmp_path).stdout


def test_bad_usage(fake):
    assert "needs a program" in ask(fake, "report", "--end", "x.sqlite", status=2).stderr
    assert "cannot run" in ask(fake, "report", "--", "no-such-program", status=2).stderr
    assert "cannot write" in ask(fake, "advise", "-o", "/no/x", "--", "true", status=2).stderr
    assert "second trace" in ask(fake, "races", "x.sqlite", "--", "true", status=2).stderr
