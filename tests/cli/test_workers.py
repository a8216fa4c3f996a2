"""What `--workers` knows of the host: the GIL's share, and how much workers slow each other."""

import os
import sqlite3
import sys
from contextlib import closing

import programs
import pytest
from fake_gpu import fake as fake_env
from harness import ROOT, rows, weir, weir_json
from recorder import needs_scenes
from test_stacks import KNOWN, interpreter

PROGRAM = ROOT / "tests" / "programs" / "gil.py"
HOLDS_GIL = 32  # a flag of a call


def gain(trace, *options, engine="simulate", **more):
    answer = weir_json(engine, trace, "--workers", *options, **more)
    return [answer[f"step_speedup{which}"] for which in ("_low", "", "_high")]


@needs_scenes
@pytest.mark.parametrize("version", ["own", *KNOWN])
@pytest.mark.parametrize(
    ("arguments", "share", "in_calls"), [("500 0 releases", 1, 0), ("0 500 keeps", 0, 1)]
)
def test_the_recorder_sees_who_holds_the_gil(fake, version, arguments, share, in_calls):
    fake.record(interpreter(version), PROGRAM, *arguments.split())
    query = f"""select avg(gil_held * 1.0 / gil_samples), avg(flags & {HOLDS_GIL} != 0)
        from stored_call where gil_samples and id in (select call_id from op)"""
    assert rows(fake.trace, query) == [(pytest.approx(share, abs=0.15), in_calls)]


def with_samples(tmp_path, held, host_us, where="true", flags=0, steps=12):
    """Steps of 50 launches of 4 us, each after host_us in which 4 samples were taken."""
    trace = tmp_path / "trace.sqlite"
    weir("import", programs.launch_bound(tmp_path / "p.json", steps, host_us=host_us), "-o", trace)
    with closing(sqlite3.connect(trace)) as db, db:
        db.execute(f"update stored_call set gil_samples = 4, gil_held = {held} where {where}")
        db.execute("update stored_call set flags = flags | ?", [flags])
    return trace


@pytest.mark.parametrize(("held", "two", "four"), [(0, 2, 4), (1, 2, 4), (2, 2, 2), (4, 1, 1)])
def test_python_threads_take_turns_only_for_the_share_that_was_sampled(tmp_path, held, two, four):
    trace = with_samples(tmp_path, held, host_us=4000)
    for threads, expected in (2, two), (4, four):
        _, value, high = gain(trace, threads, "--as", "gil-threads")
        assert value == pytest.approx(expected, rel=0.06) and high < 1.1 * expected


def test_without_samples_the_bounds_allow_for_any_share(tmp_path):
    _, value, high = gain(with_samples(tmp_path, 0, 1000, where="false"), 4, "--as", "gil-threads")
    assert value == pytest.approx(1, rel=0.02) and high > 3.9


def test_threads_that_never_release_the_gil_neither_gain_nor_pay_for_handing_it_over(tmp_path):
    options = 2, "--as", "gil-threads", "--keep-overhead"
    assert gain(with_samples(tmp_path, 4, 6), *options)[1] < 0.7
    trace = with_samples(tmp_path, 4, 6, flags=HOLDS_GIL, steps=100)
    assert gain(trace, *options)[1] == pytest.approx(1, rel=0.02)


@needs_scenes
@pytest.mark.parametrize(("held", "flags"), [(2, 0), (4, HOLDS_GIL)])
def test_a_replay_holds_the_gil_for_the_same_time(tmp_path, held, flags):
    """A busy machine can only make a replay longer."""
    trace, out = with_samples(tmp_path, held, 200, flags=flags), tmp_path / "out.sqlite"
    options = "--workers", 2, "--as", "gil-threads", "--keep-overhead", "--rounds", 1
    answer = weir_json("replay", trace, *options, "-o", out, env=fake_env())
    assert answer["changed"]["span_ns"] > 2 * 11 * 50 * 200_000 * held / 4
    # Neither thread is shut out until the other has finished.
    [(latest_first, earliest_last)] = rows(
        out,
        """select max(first), min(last) from (select min(start_ns) first, max(start_ns) last
            from call where step > 1 group by tid)""",
    )
    assert latest_first < earliest_last


def host_profile(tmp_path, cpus, *percents):
    lines = [f"host_time_{2 << i}_workers_percent = {each}" for i, each in enumerate(percents)]
    path = tmp_path / "profile"
    path.write_text("\n".join(["name = NVIDIA H100 80GB HBM3", f"host_cpus = {cpus}", *lines]))
    return "--gpu-profile", path


@pytest.mark.parametrize(
    ("host", "workers", "expected"),
    [
        ((16, 100, 100, 100), 2, 2),
        ((16, 180, 125, 125), 2, 2 / 1.8),
        ((16, 180, 125, 125), 4, 4 / 1.25),
        ((4, 100, 150), 8, 4 / 1.5),
        ((1,), 4, 1),
    ],
)
def test_workers_slow_each_other_as_was_measured(tmp_path, host, workers, expected):
    trace = programs.launch_bound(tmp_path / "p.json", host_us=100)
    options = workers, "--as", "processes", "--devices", workers, *host_profile(tmp_path, *host)
    low, value, high = gain(trace, *options)
    assert value == pytest.approx(expected, rel=0.01) and low < value / 1.15 and high >= workers


def test_a_measured_host_narrows_the_bounds_that_must_otherwise_cover_any(tmp_path):
    trace = programs.launch_bound(tmp_path / "p.json", host_us=100)
    options = 2, "--as", "processes", "--devices", 2
    assert gain(trace, *options)[0] < 2 / 1.8
    assert gain(trace, *options, *host_profile(tmp_path, 16, 105, 105, 110))[0] > 1.4


@needs_scenes
def test_a_recording_has_the_measure_of_its_host(fake):
    one_cpu = {"preexec_fn": lambda: os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])}
    query = "select key, value from meta where key like 'host_%'"
    fake.record(sys.executable, PROGRAM, 0, 200, "releases", options="", **one_cpu)
    assert rows(fake.trace, query) == [("host_cpus", "1")]
    options = 2, "--as", "processes", "--devices", 2
    assert gain(fake.trace, *options)[1] == pytest.approx(1, rel=0.05)
    fake.record(sys.executable, PROGRAM, 0, 200, "releases", options="")
    found = dict(rows(fake.trace, query))
    assert 1 <= int(found["host_cpus"]) <= len(os.sched_getaffinity(0))
    slowdown = int(found.get("host_time_2_workers_percent", 0)) / 100
    if slowdown:  # a machine that is too busy gives none
        assert gain(fake.trace, *options)[1] == pytest.approx(2 / slowdown, rel=0.05)
