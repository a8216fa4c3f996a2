"""Long traces, of which only an excerpt is simulated, against the answers from all their steps."""

import shutil

import pytest
from harness import BUILD, run, value, weir, weir_json
from samples import edit


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    path = tmp_path_factory.mktemp("long") / "plain.sqlite"
    run(BUILD / "tests" / "bench-synthetic", 250_000, path, "--python", timeout=600)
    return path


@pytest.fixture(scope="module")
def trace(plain):
    """The same, but its last third begins with a pause of half a second."""
    path = shutil.copy(plain, plain.with_name("paused.sqlite"))
    pause_ns = value(path, "select start_ns from stored_step where id = 700")
    for table in ["op", "call", "step", "annotation"]:
        shift = f"update stored_{table} set start_ns = start_ns + 500000000 where start_ns >= ?"
        edit(path, shift, pause_ns)
    return path


def is_of_excerpt(answer):
    return any("--all-steps" in note for note in answer["notes"])


def test_a_prediction_holds_that_of_all_steps_in_its_bounds(trace):
    part, whole = (weir_json("simulate", trace, "--graph", *how) for how in [[], ["--all-steps"]])
    assert is_of_excerpt(part)
    assert not is_of_excerpt(whole)
    assert part["representative_steps"] < whole["changed"]["steps"] / 4
    assert part["recorded"] == whole["recorded"]
    assert part["changed"]["steps"] == whole["changed"]["steps"]
    assert part["changed"]["span_ns"] == pytest.approx(whole["changed"]["span_ns"], rel=0.01)
    for key in ["speedup", "step_speedup"]:
        assert part[key] == pytest.approx(whole[key], rel=0.01)
        assert part[f"{key}_low"] <= whole[f"{key}_low"]
        assert part[f"{key}_high"] >= whole[f"{key}_high"]


def test_a_report_describes_every_recorded_step(trace):
    part, whole = (weir_json("report", trace, *how) for how in [[], ["--all-steps"]])
    assert is_of_excerpt(part)
    assert part["unprofiled"]["steps"] == whole["unprofiled"]["steps"]
    assert part["unprofiled"]["step_ns"] == pytest.approx(whole["unprofiled"]["step_ns"], rel=0.01)
    for answer in part, whole:
        del answer["unprofiled"], answer["notes"]
    assert part == whole


def test_a_change_to_one_step_is_simulated_in_full(trace):
    answer = weir_json("simulate", trace, "--delay", "sql:id = 100000=1s")
    assert not is_of_excerpt(answer)
    added_ns = answer["changed"]["span_ns"] - answer["baseline"]["span_ns"]
    assert added_ns == pytest.approx(1e9, rel=0.01)


def test_advice_says_that_it_is_from_an_excerpt(plain):
    assert "steps standing for all 1038." in " ".join(weir("advise", plain).stdout.split())


def test_a_comparison_counts_the_pause(plain, trace):
    comparison = weir_json("compare", plain, trace, status=None)
    assert is_of_excerpt(comparison)
    before, after = (comparison[side]["step_ns"]["value"] for side in "ab")
    assert (after - before) * comparison["b"]["steps"] == pytest.approx(5e8, rel=0.02)
