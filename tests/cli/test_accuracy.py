"""The simulator against programs that were really changed, and timed on a GPU.

The simulator is deterministic, so the limits stand just above its present figures. Lower them when
it improves. `python3 tests/bench/accuracy.py` shows each case.
"""

import measured
import pytest


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return measured.simulate_all(tmp_path_factory.mktemp("accuracy"))


def test_the_error_where_the_rounds_are_steady(results):
    score = measured.score([each for each in results if each.case.is_steady])
    assert score.cases == 22
    assert score.median < 0.02 and score.mean < 0.04 and score.worst < 0.32, score
    assert score.bounds_hold == 22 and score.bounds_width < 0.12, score


def test_the_error_where_the_rounds_scatter(results):
    score = measured.score([each for each in results if not each.case.is_steady])
    assert score.cases == 11
    assert score.mean < 0.095 and score.worst < 0.34, score
    assert score.bounds_hold >= 10 and score.bounds_width < 0.48, score


def test_the_bounds_of_speed_ups(results):
    holds = measured.speedups_hold(results, [each.case for each in results])
    assert len(holds) == 24 and sum(holds) >= 20
