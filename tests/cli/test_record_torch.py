"""weir record on unmodified PyTorch programs."""

import json
import sys
from collections import Counter

import pytest
from harness import TORCH_PROGRAMS, anomalies, rows, run, value, weir

pytestmark = pytest.mark.torch

KINDS = {"kernel": "kernel", "gpu_memcpy": "copy", "gpu_memset": "set"}
IN_RANGE = """from annotation a join annotation_op on annotation_id = a.id
    join op on op.id = op_id join call on call.id = call_id where a.name = ?"""


def command(program):
    name, *arguments = program.split()
    return [sys.executable, TORCH_PROGRAMS / f"{name}.py", "--warmup", 3, "--steps", 10, *arguments]


def record(tmp_path, program, *options):
    trace = tmp_path / "run.sqlite"
    done = weir("record", "-o", trace, "--keep-overhead", *options, "--", *command(program))
    return trace, done


@pytest.mark.parametrize(
    "program", ["train --streams 4", "decode", "decode --graph", "branches --kind copy"]
)
def test_op_counts_equal_those_of_torch_profiler(tmp_path, program):
    profile = tmp_path / "profile.json"
    run(*command(program), "--profile", profile)
    events = json.loads(profile.read_text())["traceEvents"]
    theirs = Counter(KINDS[event["cat"]] for event in events if event.get("cat") in KINDS)
    trace, _ = record(tmp_path, program)
    print(program, dict(theirs))
    assert dict(rows(trace, f"select op.kind, count(*) {IN_RANGE} group by 1", "timed")) == theirs
    assert set(anomalies(trace)) <= {"op_without_call"}


def test_backward_is_selected_though_another_thread_launches_it(tmp_path):
    trace, _ = record(tmp_path, "train --streams 4", "--skip", 5, "--steps", 4)
    assert value(trace, "select count(*) from step") == 4
    helped = value(
        trace, "select count(*) from op join call c on c.id = call_id where tid != c.pid"
    )
    assert helped > 400
    assert value(trace, f"select sum(call.tid != a.tid) {IN_RANGE}", "backward") == helped


def test_forked_workers_lose_nothing(tmp_path):
    trace, _ = record(tmp_path, "decode --workers 2 --as processes")
    [(first,), (second,)] = rows(trace, f"select count(*) {IN_RANGE} group by op.pid", "timed")
    assert first == second > 1000
    assert set(anomalies(trace)) <= {"op_without_call"}


def test_torch_profiler_and_weir_both_get_every_kernel(tmp_path):
    profile = tmp_path / "profile.json"
    trace, _ = record(tmp_path, f"decode --profile {profile}")
    events = json.loads(profile.read_text())["traceEvents"]
    theirs = [event for event in events if event.get("cat") == "kernel"]
    ours = dict(
        rows(
            trace, f"select op.correlation, op.duration_ns {IN_RANGE} and kind = 'kernel'", "timed"
        )
    )
    assert value(trace, "select count(*) from step") == 13
    assert set(anomalies(trace)) <= {"op_without_call"}
    assert len(theirs) == len(ours) > 1000
    for kernel in theirs:
        assert kernel["dur"] * 1000 == pytest.approx(ours[kernel["args"]["correlation"]], 0.01, 50)
