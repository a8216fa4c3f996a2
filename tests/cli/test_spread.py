"""More streams from a capture, on the fake GPU and on a real one."""

import pytest
from fake_gpu import NO_GPU
from harness import TRACES, rows, weir, weir_json
from recorder import needs_scenes
from scenes import TOY

pytestmark = needs_scenes

TOY_BYTES = 8192
# Without the host's time, what pays is the same on any machine.
QUICK_HOST = ["--scale", "host=0", "--scale", "call:*=0"]
# One of the toy's two streams only sets up.
SPREAD = ["--streams", 5, *QUICK_HOST]
INDEPENDENT = ["--independent", "range:branch", "--streams", 4]


def capture(recorder, scene):
    recorder.record(TOY, scene, 8, options="--capture --keep-overhead")
    return recorder.trace


def replay(recorder, *changes):
    return weir_json("replay", recorder.trace, "--rounds", 1, *changes, env=recorder.env)


def branch_streams(layout):
    return {piece["stream"] for piece in layout["pieces"] if piece.get("range") == "branch"}


def test_branches_that_share_a_temporary_spread_and_verify(recorder):
    capture(recorder, "serial")
    answer = replay(recorder, *SPREAD, "--graph", "--verify")
    layout = answer["layout"]
    assert answer["kernels"] == "real" and answer["verification"]["passed"]
    assert layout["applied"] and len(branch_streams(layout)) == 4
    assert layout["relocations_verified"]
    assert [each["name"] for each in layout["relocations"]] == ["affine"] * 3
    assert 3 * TOY_BYTES <= layout["relocated_bytes"] < 4 * TOY_BYTES


def test_stored_footprints_need_no_gpu(fake):
    trace = capture(fake, "serial")
    weir("simulate", trace, *SPREAD, env=NO_GPU, status=3)
    assert "only a guess" in weir("advise", trace, env=NO_GPU).stderr

    assert replay(fake, *SPREAD, "--verify")["verification"]["passed"]
    predicted = trace.with_name("predicted.sqlite")
    done = weir("simulate", trace, *SPREAD, "-o", predicted, env=NO_GPU)
    assert "3 new streams" in done.stdout and "branch #4" in done.stdout
    assert "(unverified)" in done.stdout and "unverified" in done.stderr
    assert rows(predicted, "select count(distinct stream) from op where name = 'affine'") == [(4,)]

    sweep = weir_json("sweep", trace, "--streams", "1,3,5", *QUICK_HOST, env=NO_GPU)["settings"]
    assert [each.get("layout", {}).get("new_streams") for each in sweep] == [None, None, 1, 3]
    assert sweep[1]["speedup"] < sweep[2]["speedup"] < sweep[3]["speedup"]

    advice = weir_json("advise", trace, env=NO_GPU)
    kinds = [idea["kind"] for idea in advice["advice"] + advice["tried"]]
    assert kinds.count("spread") == 1 and "more_streams" not in kinds


def test_a_relocation_that_fails_verification_is_dropped(recorder):
    trace = capture(recorder, "misleading")
    guessed = weir_json("simulate", trace, *SPREAD, "--graph", env=recorder.env)["layout"]
    assert guessed["relocations"] and len(branch_streams(guessed)) > 1

    answer = replay(recorder, *SPREAD, "--graph")
    assert not answer["layout"]["relocations"]
    assert any("did not pass verification" in warning for warning in answer["warnings"])
    assert replay(recorder, *SPREAD, "--graph", "--verify")["verification"]["passed"]


def test_independent_pieces_get_memory_of_their_own(recorder):
    capture(recorder, "serial")
    answer = replay(recorder, *INDEPENDENT, "--verify")
    assert answer["verification"]["passed"] and answer["layout"]["relocations_verified"]
    assert not any("on trust" in warning for warning in answer["warnings"])


def test_the_layout_keeps_the_programs_own_waits(fake):
    capture(fake, "branches")
    pieces = replay(fake, *INDEPENDENT)["layout"]["pieces"]
    follows, latest = {0: set()}, {}
    for piece in pieces:
        earlier = [*piece["waits_for"], *piece["already_waits_for"], latest.get(piece["stream"], 0)]
        follows[piece["piece"]] = set(earlier).union(*(follows[each] for each in earlier))
        latest[piece["stream"]] = piece["piece"]
    branches = [piece["piece"] for piece in pieces if piece.get("range") == "branch"]
    assert len(branches) == 4
    assert all(1 in follows[each] and each in follows[len(pieces)] for each in branches)


@pytest.mark.parametrize(
    ("scene", "pieces", "words"),
    [
        ("still", "kernel:affine", "(affine) reads 8.00 KiB that op"),
        ("misleading", "range:branch", "did not pass verification"),
    ],
)
def test_real_kernels_refuse_pieces_that_share_data(fake, scene, pieces, words):
    trace = capture(fake, scene)
    change = ["--independent", pieces, "--streams", 2]
    refusal = weir("replay", trace, *change, env=fake.env, status=2).stderr
    assert words in refusal and "--stand-in" in refusal
    assert replay(fake, *change, "--stand-in")["kernels"] == "stand-in"


def test_without_a_capture_the_error_says_how_to_make_one():
    done = weir("simulate", TRACES / "decode.sqlite", "--streams", 64, status=2)
    assert "record --capture" in done.stderr and "--independent" in done.stderr
