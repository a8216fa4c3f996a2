"""weir races, on captures of the toy programs."""

import re
import sys
from pathlib import Path

import fake_gpu
import pytest
from fake_gpu import NO_GPU
from harness import ROOT, TRACES, value, weir, weir_json
from scenes import TOY

pytestmark = fake_gpu.needed


def capture(recorder, scene, options=""):
    recorder.record(TOY, scene, 8, options=f"--keep-overhead --capture {options}")


def races(recorder, *options, status, env=None):
    return weir_json("races", recorder.trace, *options, env=env or recorder.env, status=status)


def source(frame):
    """The programs may have been built in another copy of the tree."""
    path = ROOT / "tests" / "programs" / Path(frame["file"]).name
    return path.read_text().splitlines()[frame["line"] - 1].strip()


@pytest.mark.parametrize("scene", ["unawaited", "early", "views", "reused"])
def test_a_race_is_found_and_its_delay_changes_the_result(recorder, scene):
    capture(recorder, scene)
    answer = races(recorder, status=1)
    race = answer["races"][0]
    assert not answer["possible"]
    assert race["first"]["stream"] != race["second"]["stream"]
    assert "write" in race["first"]["access"] + race["second"]["access"]
    assert race["pairs"] == len(race["ops"]) == 2
    assert race["bytes"] == 4 or scene != "views"
    assert race["replay"]["result"] == "changed"
    assert race["fix"]["waits"] == race["ops"]


def test_a_rewritten_upload_is_found(recorder):
    capture(recorder, "rewritten")
    [race] = races(recorder, status=1)["races"]
    assert (race["kind"], race["second"]) == ("host_rewrite", None)
    assert race["replay"]["result"] == "not_replayed"


@pytest.mark.parametrize(
    "scene",
    [
        *(f"{scene}-fixed" for scene in ["unawaited", "early", "views", "reused", "rewritten"]),
        *("totals", "branches", "copies", "graph", "threads", "pool", "allocations"),
    ],
)
def test_a_correct_program_gives_no_report(recorder, scene):
    capture(recorder, scene)
    answer = races(recorder, "--strict", status=0)
    assert answer["captured_steps"] == 2 and answer["unchecked"]


def test_once_footprints_are_stored_only_the_replay_needs_a_gpu(fake):
    capture(fake, "unawaited")
    weir("races", fake.trace, env=NO_GPU, status=3)
    replayed = races(fake, status=1)["races"][0]
    answer = races(fake, env=NO_GPU, status=1)
    assert answer["not_replayed"]
    assert answer["races"][0] == replayed | {"replay": {"result": "not_replayed"}}


def test_the_text_names_both_ops_and_what_was_not_checked(fake):
    capture(fake, "unawaited")
    text = weir("races", fake.trace, "--no-replay", env=fake.env, status=1).stdout
    for part in ["in step > produce", "in step > consume", "not replayed", "Not checked:"]:
        assert part in text
    first = re.search(r"op (\d+), stream", text)[1]
    assert "affine" in value(fake.trace, "select name from op where id = ?", first)
    listed = weir("races", fake.trace, "--limit", 0, env=fake.env, status=1).stdout
    assert f"op {first} " in listed and "Flips" not in listed


def test_what_cannot_be_replayed_is_named(fake):
    capture(fake, "collective")
    assert any("collective" in text for text in races(fake, status=0)["unchecked"])


def test_a_wait_that_no_data_needs_is_listed(fake):
    capture(fake, "branches")
    [wait] = races(fake, status=0)["needless_waits"]
    assert (wait["name"], wait["ranges"]) == ("cudaDeviceSynchronize", ["step"])
    assert wait["gain_ns"] > 0


def test_a_trace_without_a_capture_gets_the_command_that_makes_one():
    assert "weir record --capture" in weir("races", TRACES / "branches.sqlite", status=2).stderr


def test_launch_sites_in_c(recorder):
    capture(recorder, "unawaited", "--stacks")
    race = races(recorder, "--no-replay", status=1)["races"][0]
    assert "affine(sides[0], to, state, 3);" in map(source, race["first"]["stack"])
    assert "absorb(from);" in map(source, race["second"]["stack"])
    text = weir("races", recorder.trace, "--no-replay", env=recorder.env, status=1).stdout
    assert re.search(r"at \S+/toy\.c:\d+ in launch_with", text)


@pytest.mark.skipif(sys.version_info < (3, 10), reason="needs Python 3.10")
def test_launch_sites_in_python(recorder):
    program = ROOT / "tests" / "programs" / "sites.py"
    recorder.record(sys.executable, program, options="--keep-overhead --capture=all")
    [race] = races(recorder, "--no-replay", status=1)["races"]
    first, second = race["first"]["stack"], race["second"]["stack"]
    assert [frame["function"] for frame in first] == ["call", "forward", "<module>"]
    assert [frame["function"] for frame in second] == ["backward", "<module>"]
    assert "cuMemsetD8Async" in source(first[1])
    assert source(second[1]) == 'library["call"](backward)'
