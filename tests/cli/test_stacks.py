"""The stacks that `record` keeps, against what each interpreter says of its own frames."""

import json
import shutil
import sys
from collections import defaultdict
from pathlib import Path

import pytest
from harness import BUILD, FORMAT_1, ROOT, anomalies, rows, value, weir, weir_json
from recorder import needs_scenes

pytestmark = needs_scenes

PROGRAM = ROOT / "tests" / "programs" / "stacks.py"
PYTHONS = ROOT / "build-pythons"
KNOWN = ["3.10", "3.11", "3.12", "3.13", "3.14"]


def interpreter(version):
    path = sys.executable if version == "own" else PYTHONS / version / "bin" / "python"
    if not Path(path).exists():
        pytest.skip(f"needs Python {version}, which ./dev installs with micromamba")
    return path


def stacks(trace):
    """Each memset's stack, by its size."""
    found = defaultdict(list)
    for size, depth, *frame in rows(
        trace,
        "select bytes, depth, file, line, function from op left join site using (call_id)"
        " where kind = 'set' order by 1, 2",
    ):
        stack = found[str(size)]
        assert depth in (None, len(stack))
        stack += [] if depth is None else [frame]
    return found


@pytest.mark.parametrize("version", ["own", *KNOWN])
def test_stacks_are_those_that_python_sees(fake, version):
    done = fake.record(interpreter(version), PROGRAM, "forms", "cells", "threads", "backward")
    expected, found = json.loads(done.stdout), stacks(fake.trace)
    assert len(expected) > 1500 and found.keys() == expected.keys()
    for size, stack in expected.items():
        assert found[size] == stack


@pytest.mark.parametrize("version", ["own", *KNOWN])
def test_only_xlas_threads_get_the_stack_of_pythons(fake, version, tmp_path):
    plugin = BUILD / "tests" / "xla_cuda_plugin.so"
    other = shutil.copy(plugin, tmp_path / "libpipeline.so")
    done = fake.record(interpreter(version), PROGRAM, "pools", env={"POOLS": f"{plugin}:{other}"})
    expected = json.loads(done.stdout)
    assert [bool(stack) for stack in expected.values()] == [True, True, False]
    assert stacks(fake.trace) == expected


@pytest.mark.parametrize("version", ["3.9", "3.14t"])
def test_an_unknown_interpreter_gives_a_trace_without_stacks(fake, version):
    done = fake.record(interpreter(version), PROGRAM, "forms", "backward")
    assert stacks(fake.trace) == dict.fromkeys(json.loads(done.stdout), [])
    assert value(fake.trace, "select count(*) from site") == 0
    assert "3.10 to 3.14" in done.stderr and "unknown_python" in anomalies(fake.trace)


@pytest.mark.parametrize("version", KNOWN)
def test_the_interpreter_may_shut_down_under_threads_that_call_cuda(fake, version):
    fake.record(interpreter(version), PROGRAM, "daemons")
    query = "select count(*) from site where depth = 0 and function like '%forever'"
    assert value(fake.trace, query) > 0


@pytest.mark.parametrize("version", ["own", *KNOWN])
def test_long_gaps_are_sampled(fake, version):
    fake.record(interpreter(version), PROGRAM, "loader")
    # For each sample, the line of loader() that it is in, and the memset that follows it.
    query = """with recursive up (sample, frame) as (
            select id, stack from stored_sample
            union select sample, caller from up join stored_stack_frame f on f.id = frame)
        select f.line, (select min(bytes) from op join call c on c.id = call_id
                        where c.start_ns > s.start_ns) % 2 as odd, sum(duration_ns)
        from up join stored_sample s on s.id = sample join stored_stack_frame f on f.id = frame
        where f.function = (select id from stored_name where text = 'loader') and odd notnull
        group by 1, 2 order by 3 desc limit 2"""
    source = PROGRAM.read_text().splitlines()
    found = {(source[line - 1].strip(), odd) for line, odd, _ in rows(fake.trace, query)}
    assert found == {("time.sleep(0.01)", 0), ("decode()", 1)}


def test_calls_that_no_trace_shows_leave_no_holes_in_the_samples(fake):
    fake.record(sys.executable, PROGRAM, "unseen")
    sampled_ns = value(fake.trace, "select total(duration_ns) from stored_sample")
    assert sampled_ns > value(fake.trace, "select max(start_ns) - min(start_ns) from op") / 2


def test_a_graphs_nodes_have_the_lines_that_were_captured(recorder):
    seen = json.loads(recorder.record(sys.executable, PROGRAM, "graph").stdout)
    once, twice = (seen[size][0][1] for size in "12")
    sites = weir_json("report", recorder.trace, "--whole")["sites"]
    assert {site["line"]: site["ops"] for site in sites if site["ops"]} == {once: 5, twice: 10}
    launch = value(
        recorder.trace,
        "select distinct line from op join site using (call_id) where depth = 0",
    )
    for line, delays in [(once, 5), (launch, 15)]:
        delayed = recorder.trace.with_name("delayed.sqlite")
        weir("simulate", recorder.trace, "--delay", f"at:stacks.py:{line}=1ms", "-o", delayed)
        assert value(delayed, "select count(*) from op where kind = 'delay'") == delays


@pytest.mark.parametrize(("step", "first"), [("func:step", 4), ("AT:stacks.py:{logs}", 8)])
def test_a_line_or_function_marks_the_steps_of_a_window(fake, step, first):
    logs = 1 + PROGRAM.read_text().splitlines().index("        launch()  # logs")
    options = f"--skip 2 --steps 3 --step {step.format(logs=logs)}"
    fake.record(sys.executable, PROGRAM, "training", options=options)
    assert list(stacks(fake.trace)) == [str(first + 2 * 5 + i) for i in range(3 * 5)]
    assert value(fake.trace, "select count(*) from step") == 3


def test_a_line_cannot_mark_steps_without_stacks(fake):
    options = "--steps 3 --step func:step --no-stacks"
    assert "needs the stacks" in fake.record("true", options=options, status=2).stderr


def test_each_stack_is_stored_once(fake):
    fake.record(sys.executable, PROGRAM, "threads", "threads", "forms")
    everything = defaultdict(list)
    for call, *frame in rows(
        fake.trace, "select call_id, file, line, function from site order by call_id, depth desc"
    ):
        everything[call].append(tuple(frame))
    distinct = {tuple(stack) for stack in everything.values()}
    assert value(fake.trace, "select count(distinct stack) from stored_call") == len(distinct)
    assert len(everything) > 3 * len(distinct)
    frames = rows(fake.trace, "select caller, file, line, function from stored_stack_frame")
    assert len(set(frames)) == len(frames)


def test_only_the_programs_own_files_are_the_users(fake):
    fake.record(sys.executable, PROGRAM, "backward", "threads")
    users = dict(rows(fake.trace, "select distinct file, user from site"))
    assert {Path(file).name: user for file, user in users.items()} == {
        "stacks.py": 1,
        "graph.py": 0,
        "threading.py": 0,
    }


def test_no_stacks(fake):
    fake.record(sys.executable, PROGRAM, "cells", options="--keep-overhead --no-stacks")
    assert value(fake.trace, "select count(*) from site") == 0


def user_lines(trace, role):
    """The source of the innermost line of the user's in each call of that role."""
    query = """select file, line, min(depth) from call join site on call_id = id
        where user and role = ? group by id"""
    return [
        PROGRAM.with_name(Path(file).name).read_text().splitlines()[line - 1]
        for file, line, _ in rows(trace, query, role)
    ]


def test_c_has_lines_for_waits_and_on_request_for_launches(recorder):
    recorder.scene("edges")
    waits = user_lines(recorder.trace, "device_sync")
    assert waits and all("cuCtxSynchronize" in line for line in waits)
    kernels = (
        "select count(distinct call_id) from op join site using (call_id) where kind = 'kernel'"
    )
    assert value(recorder.trace, kernels) == 0
    recorder.scene("edges", options="--keep-overhead --stacks")
    assert value(recorder.trace, kernels) == value(
        recorder.trace, "select count(*) from op where kind = 'kernel'"
    )


def test_stacks_outlast_exporting_joining_and_simulating(fake, tmp_path):
    expected = json.loads(fake.record(sys.executable, PROGRAM, "cells").stdout)
    exported, copy = tmp_path / "exported.json", tmp_path / "copy.sqlite"
    weir("export", fake.trace, "-o", exported)
    for command in [
        ["import", exported],
        ["import", FORMAT_1, fake.trace],
        ["simulate", fake.trace],
    ]:
        weir(*command, "-o", copy)
        found = stacks(copy)
        assert {size: found[size] for size in expected} == expected


def test_an_older_trace_has_no_sites():
    assert weir_json("sql", FORMAT_1, "select * from site") == []
    assert weir_json("sql", FORMAT_1, "select distinct operator from op") == [{"operator": None}]
