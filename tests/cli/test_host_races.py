"""The host's accesses to pinned memory: that they are seen, and that seeing them does no harm."""

import signal
import sys
from pathlib import Path

import fake_gpu
import pytest
from harness import rows, weir, weir_json
from scenes import TOY

pytestmark = fake_gpu.needed

PINNED = TOY.with_name("pinned")
PROGRAMS = Path(__file__).parents[1] / "programs"
RACES = {
    "scalar": "host_read",
    "copied": "host_read",
    "refilled": "host_rewrite",
    "cleared": "host_write",
    "wrong_stream": "host_read",
    "early_event": "host_read",
    "graph": "host_read",
    "registered": "host_read",
    "thread": "host_read",
    "written": "host_read",
    "loaded": "host_rewrite",
    "handler": "host_read",
}


def capture(recorder, *words, options="", **more):
    return recorder.record(PINNED, *words, options=f"--keep-overhead --capture {options}", **more)


def races(recorder, *options, status):
    return weir_json("races", recorder.trace, *options, env=recorder.env, status=status)


def host_lines(race):
    frames = [frame for frame in race["host"]["stack"] if frame["file"].endswith("pinned.c")]
    lines = (PROGRAMS / "pinned.c").read_text().splitlines()
    return [lines[frame["line"] - 1] for frame in frames]


def unwatched(answer):
    return [text for text in answer["unchecked"] if "host's reads and writes" in text]


@pytest.mark.parametrize("scene", RACES)
def test_an_access_before_the_wait_is_a_race_at_its_line(recorder, scene):
    capture(recorder, scene)
    answer = races(recorder, status=1)
    [race] = answer["races"]
    assert (race["kind"], race["second"], answer["possible"]) == (RACES[scene], None, [])
    assert race["pairs"] == (6 if scene == "handler" else 2)
    assert host_lines(race)[0].endswith(f"/* {scene} */")


@pytest.mark.parametrize("scene", [*RACES, "kernel"])
def test_the_repaired_twin_has_no_race_and_no_access(recorder, scene):
    capture(recorder, scene, "fixed")
    answer = races(recorder, "--strict", status=0)
    assert rows(recorder.trace, "select * from host_access") == []
    assert bool(unwatched(answer)) == (scene in ["registered", "handler"])


def test_the_text_has_the_line_and_the_fix(fake):
    capture(fake, "scalar")
    text = " ".join(weir("races", fake.trace, env=fake.env, status=1).stdout.split())
    assert "Second the host reads that pinned memory, and has not waited at " in text
    assert "pinned.c:" in text and "have the host wait for it before it reads" in text


def test_a_race_with_a_kernel_may_be_a_flag(recorder):
    capture(recorder, "kernel")
    [race] = races(recorder, "--strict", status=1)["possible"]
    assert (race["kind"], race["doubt"]) == ("host_read", "flag")
    assert host_lines(race)[0].endswith("/* kernel */")


@pytest.mark.parametrize(
    "scene", ["neighbours", "waits", "host_function", "table", "fork", "crowd"]
)
def test_a_correct_program_is_neither_harmed_nor_accused(recorder, scene):
    capture(recorder, scene)
    answer = races(recorder, "--strict", status=0)
    if scene in ["neighbours", "waits"]:
        assert bool(unwatched(answer)) == (scene == "neighbours")


@pytest.mark.parametrize(
    ("how", "function"),
    [("index",) * 2, ("save",) * 2, ("save_by_libc",) * 2, ("thread", "index"), ("spawn", "index")],
)
def test_python_gets_its_function_beside_a_fault_handler(recorder, how, function):
    words = ["-X", "faulthandler", PROGRAMS / "download.py", how]
    recorder.record(sys.executable, *words, options="--keep-overhead --capture=all")
    [race] = races(recorder, status=1)["races"]
    assert (race["kind"], race["host"]["stack"][0]["function"]) == ("host_read", function)


def test_copies_beyond_the_limit_are_counted(fake):
    capture(fake, "many")
    [text] = unwatched(races(fake, "--strict", status=0))
    assert f"of {2 * (2000 - 1022)} pending ops" in text


def test_system_calls_on_a_pending_download_succeed(recorder):
    capture(recorder, "system_calls")
    kinds = {race["kind"] for race in races(recorder, status=1)["races"]}
    assert kinds == {"host_read", "host_write"}


def test_a_fault_of_the_programs_own_still_ends_it(recorder):
    options = "--keep-overhead --capture=all"
    recorder.record(PINNED, "crash", options=options, status=-signal.SIGSEGV)


@pytest.mark.parametrize(
    ("scene", "options", "reason"),
    [("asynchronous_io", "", "asynchronous I/O"), ("scalar", "--watch-host off", "was off")],
)
def test_a_host_that_is_not_watched_is_named(fake, scene, options, reason):
    capture(fake, scene, options=options)
    [text] = unwatched(races(fake, "--strict", status=0))
    assert reason in text


def test_without_the_watch_a_changed_source_is_still_a_race(fake):
    fake.record(TOY, "rewritten", 8, options="--keep-overhead --capture --watch-host off")
    [race] = races(fake, status=1)["races"]
    assert (race["kind"], race["host"]["stack"]) == ("host_rewrite", [])


def drop_warning(recorder, name):
    answer = weir_json("simulate", recorder.trace, "--drop-sync", f"range:{name}")
    [warning] = [text for text in answer["warnings"] if text.startswith("--drop-sync")]
    return warning


def needless(recorder):
    return [wait["ranges"][-1] for wait in races(recorder, status=0)["needless_waits"]]


def test_a_wait_is_the_hosts_unless_it_was_watched_beyond_it(recorder):
    capture(recorder, "two_waits")
    assert not {"first", "second"} & set(needless(recorder))
    assert "--watch-host all" in drop_warning(recorder, "first")

    capture(recorder, "two_waits", options="--watch-host all")
    assert {"first", "second"} & set(needless(recorder)) == {"first"}
    assert "adds no race" in drop_warning(recorder, "first")
    lines = (PROGRAMS / "pinned.c").read_text().splitlines()
    line = 1 + [text.endswith("/* two_waits */") for text in lines].index(True)
    assert "is not safe" in (warning := drop_warning(recorder, "second"))
    assert f"pinned.c:{line} " in warning


@pytest.mark.parametrize("mode", ["pending", "all"])
def test_a_query_does_not_make_the_hosts_wait_needless(recorder, mode):
    capture(recorder, "lucky_query", options=f"--watch-host {mode}")
    assert "needed" not in needless(recorder)
    assert "may not be safe" in drop_warning(recorder, "needed")


def test_a_dropped_wait_that_another_stream_needs_is_not_safe(fake):
    fake.record(TOY, "unawaited-fixed", 8, options="--keep-overhead --capture")
    races(fake, status=0)
    assert "is not safe" in drop_warning(fake, "step")


@pytest.mark.torch
@pytest.mark.parametrize(
    ("name", "kind", "source"),
    [
        ("early_read", "host_read", "return matrix(loss.item())"),
        ("pinned_rewrite", "host_rewrite", "self.host.zero_()"),
        ("pinned_refill", "host_rewrite", "self.host.fill_(1)"),
    ],
)
@pytest.mark.parametrize("twin", ["racy", "repaired"])
def test_pytorch(real, name, kind, source, twin):
    script = PROGRAMS / "racy.py"
    words = ["-X", "faulthandler", script, name, *["--repaired"] * (twin == "repaired")]
    done = real.record(sys.executable, *words, options="--keep-overhead --capture", status=None)
    assert "correct" in done.stdout or (twin == "racy" and "WRONG" in done.stdout), done.stderr
    answer = races(real, "--strict", status=int(twin == "racy"))
    assert not unwatched(answer)
    assert len(answer["races"]) == (twin == "racy"), [race["host"] for race in answer["races"]]
    for race in answer["races"]:
        line = script.read_text().splitlines()[race["host"]["stack"][0]["line"] - 1]
        assert (race["kind"], line.strip()) == (kind, source)
