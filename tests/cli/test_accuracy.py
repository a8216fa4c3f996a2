"""The simulator against programs that were really changed, and timed on a GPU.

The simulator is deterministic, so the limits stand just above its present figures. Lower them when
it improves. `python3 tests/bench/accuracy.py` shows each case.
"""

import lzma

import measured
import pytest
from harness import ROOT, weir_json


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return measured.simulate_all(tmp_path_factory.mktemp("accuracy"))


def test_the_error_where_the_rounds_are_steady(results):
    score = measured.score([each for each in results if each.case.is_steady])
    assert score.cases == 31
    assert score.median < 0.02 and score.mean < 0.04 and score.worst < 0.32, score
    assert score.bounds_hold == 31 and score.bounds_width < 0.12, score


def test_the_error_where_the_rounds_scatter(results):
    score = measured.score([each for each in results if not each.case.is_steady])
    assert score.cases == 32
    assert score.median < 0.11 and score.mean < 0.15 and score.worst < 0.7, score
    assert score.bounds_hold >= 31 and score.bounds_width < 0.98, score


def test_the_scattered_rounds_of_the_example_workloads(results):
    """The larger errors of varied.py must not hide a regression in these."""
    names = "narrow", "copy", "decode"
    chosen = [each for each in results if each.case.recording.startswith(names)]
    score = measured.score([each for each in chosen if not each.case.is_steady])
    assert score.cases == score.bounds_hold == 11
    assert score.mean < 0.08 and score.worst < 0.34, score


def test_the_bounds_of_speed_ups(results):
    holds = measured.speedups_hold(results, [each.case for each in results])
    assert len(holds) == 46 and sum(holds) >= 41


@pytest.mark.parametrize(
    "recording, change, limit",
    [
        ("unlike", "--merge=13,17,21,25,29,33,37,41", 0.03),
        ("recurrent", "--workers 2 --as gil-threads", 0.05),
        ("recurrent", "--workers 4 --as gil-threads", 0.05),
    ],
)
def test_cases_that_rest_on_one_rule(results, recording, change, limit):
    """Those for a kernel's least time, and for the GIL's changing hands."""
    errors = {(each.case.recording, " ".join(each.case.change)): each.error for each in results}
    assert abs(errors[recording, change]) < limit


@pytest.mark.parametrize(
    "change, replayed",
    [
        ("--delay=range:step&rank:0=20ms", 0.568),
        ("--delay=range:step&rank:3=20ms", 0.813),
        ("--network=2", 0.441),
    ],
)
def test_the_bounds_hold_for_ranks_that_take_turns_on_one_gpu(tmp_path, change, replayed):
    """A pipeline of four ranks on an H200, and the speed-ups of its replays there."""
    trace, packed = tmp_path / "t.sqlite", ROOT / "tests" / "data" / "shared-pipeline.sqlite.xz"
    trace.write_bytes(lzma.decompress(packed.read_bytes()))
    answer = weir_json("simulate", trace, change)
    assert answer["step_speedup_low"] < replayed < answer["step_speedup_high"] < 2 * replayed
