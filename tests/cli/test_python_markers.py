"""weir.window() and weir.step(), in a program that is recorded and in one that is not."""

import json
import sys

import fake_gpu
import pytest
from harness import ROOT, anomalies, rows, run, value, weir
from package import PACKAGE

pytestmark = fake_gpu.needed

PROGRAM = [sys.executable, ROOT / "tests" / "programs" / "windows.py"]


def record(recorder, scene, options=""):
    done = recorder.record(*PROGRAM, scene, options=f"--keep-overhead {options}", env=PACKAGE)
    assert done.stdout == "done\n"
    return done


def sizes(recorder):
    return dict(rows(recorder.trace, "select bytes, count(*) from op group by 1"))


@pytest.mark.parametrize("options", ["", "--window profiler"])
@pytest.mark.parametrize(
    ("scene", "expected"),
    [
        ("one", {2: 18}),
        ("several", {2: 2, 3: 2}),
        ("around_cuda_start", {2: 4}),
        ("before_cuda_start", {2: 4}),
    ],
)
def test_only_the_windows_are_kept(recorder, scene, expected, options):
    record(recorder, scene, options)
    assert sizes(recorder) == expected
    assert not anomalies(recorder.trace)


@pytest.mark.parametrize(("option", "ops"), [("--capture", 4), ("--capture=all", 18)])
def test_the_capture_is_of_the_window_and_verifies(recorder, option, ops):
    assert f"captured {ops} ops" in record(recorder, "one", option).stderr
    assert sizes(recorder) == {2: 18}
    assert "verified" in weir("replay", recorder.trace, "--verify", env=recorder.env).stdout


def test_a_step_lasts_until_the_next(recorder):
    record(recorder, "unwindowed")
    steps = rows(recorder.trace, "select count(*) from op group by step")
    assert steps == [(2,)] * 7
    assert value(recorder.trace, "select value from meta where key = 'step_source'") == "ranges"
    assert not anomalies(recorder.trace)


def test_a_step_ends_with_its_block(recorder):
    record(recorder, "blocks")
    assert rows(recorder.trace, "select bytes from op where step is not null") == [(2,)] * 4


def test_a_window_of_the_command_wins_and_counts_the_marked_steps(fake):
    done = record(fake, "one", "--skip 10 --steps 3")
    assert sizes(fake) == {1: 4, 2: 2}
    assert "weir.window() is ignored" in done.stderr


def test_an_empty_window_leaves_no_trace(fake):
    assert "no work on a GPU was recorded" in record(fake, "empty").stderr
    assert not fake.trace.exists()


def test_both_do_nothing_without_the_recorder(fake):
    done = run(*PROGRAM, "one", env={**fake.env, **PACKAGE})
    assert (done.stdout, done.stderr) == ("done\n", "")


def test_shaking_sees_the_launches_outside_the_windows(fake):
    options = ["--json", "--runs", 1, "--baselines", 2, "--", *PROGRAM, "empty"]
    done = weir("shake", *options, env={**fake.env, **PACKAGE})
    assert json.loads(done.stdout)["shaken"] == {"failed": 0, "runs": 1}
