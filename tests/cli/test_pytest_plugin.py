"""pytest --weir-races and --weir-shake, on the tests of tests/programs/marked.py."""

import shutil
import sys
from xml.etree import ElementTree

import fake_gpu
import pytest
from harness import ROOT, run
from package import PACKAGE

pytestmark = fake_gpu.needed

PROGRAMS = ROOT / "tests" / "programs"
LINES = [line.strip() for line in (PROGRAMS / "marked.py").read_text().splitlines()]
RACY, CORRECT = "test_copy[racy]", "test_copy[correct [a::b]]"


def race(*lines):
    return "race between " + " and ".join(f"marked.py:{LINES.index(line) + 1}" for line in lines)


RACE = race("gpu.fill(7)", "gpu.copy()")


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "100% a project"
    folder.mkdir()
    for name in ("marked.py", "marked_torch.py", "driver_api.py"):
        shutil.copy(PROGRAMS / name, folder)
    return folder


def outcomes(project, recorder, *options, status, env=None, file="marked.py"):
    """Each test's outcome and message, and all that pytest printed."""
    env = {**recorder.env, **PACKAGE, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1, **(env or {})}
    command = [sys.executable, "-m", "pytest", "-p", "weir.pytest_plugin", "--strict-markers"]
    command += ["-Werror", "--junitxml=results.xml", file, *options]
    done = run(*command, cwd=project, env=env, status=status, timeout=600)
    found = {}
    for case in ElementTree.parse(project / "results.xml").iter("testcase"):
        end = next((child for child in case if child.tag != "properties"), None)
        found[case.get("name")] = ("passed", "") if end is None else (end.tag, end.text)
    return found, done.stdout


def test_only_the_marked_test_with_the_race_fails_with_its_lines(project, recorder):
    found, text = outcomes(project, recorder, "--weir-races", "-k", "copy or unmarked", status=1)
    kind, message = found.pop(RACY)
    assert kind == "failure" and message.startswith(RACE)
    assert found == {CORRECT: ("passed", ""), "test_unmarked": ("passed", "")}
    assert "weir: 1 of 2 marked tests passed" in text


@pytest.mark.torch
def test_a_race_in_pytorch(project, real):
    found, _ = outcomes(project, real, "--weir-races", status=1, file="marked_torch.py")
    assert (
        "race between marked_torch.py:12 and marked_torch.py:16" in found["test_overlap[racy]"][1]
    )
    assert found["test_overlap[correct]"] == ("passed", "")


def test_a_tests_own_outcome_counts_and_an_unchecked_test_fails(project, fake):
    found, _ = outcomes(project, fake, "--weir-races", "-k", "TestOutcomes", status=1)
    assert RACE in found["test_racy_and_failing"][1]
    assert (
        "assert 7 == 8" in found["test_failing"][1] and "weir could" not in found["test_failing"][1]
    )
    assert race("host = gpu.download()", "runs.append(host[0])") in found["test_early_read"][1]
    assert "could not search this test" in found["test_without_gpu_work"][1]
    assert found["test_skipping_itself"][0] == "skipped"
    assert found["test_known_race"][0] == "skipped"


def test_a_recorder_that_fails_is_no_pass(project, fake):
    env = {"FAKE_CUPTI": "taken"}
    found, _ = outcomes(project, fake, "--weir-races", "-k", "correct", status=1, env=env)
    assert "another tool" in found[CORRECT][1]


def test_the_check_leaves_the_workers_and_files_of_the_run_alone(project, fake):
    options = ["-p", "xdist.plugin", "-n", 1, "--basetemp", "base", "-k", "copy", "--weir-races"]
    (project / "conftest.py").write_text(
        "def pytest_sessionstart(session):\n"
        "    if hasattr(session.config, 'workerinput'):\n"
        "        open('base/kept', 'x').close()\n"
    )
    found, _ = outcomes(project, fake, *options, status=1)
    assert RACE in found[RACY][1] and found[CORRECT][0] == "passed"
    assert (project / "base" / "kept").exists()


def test_shaking_fails_the_racy_test_with_its_lines(project, recorder):
    found, _ = outcomes(project, recorder, "--weir-shake", "-k", "copy", status=1)
    assert RACE in found[RACY][1] and "weir shake --delay" in found[RACY][1]
    assert found[CORRECT] == ("passed", "")


def test_a_test_that_cannot_be_repeated_is_not_called_steady(project, fake):
    found, _ = outcomes(project, fake, "--weir-shake", "-k", "only_once", status=1)
    assert "weir(repeat=1)" in found["test_only_once_in_a_process"][1]


def test_a_run_that_checks_nothing_says_so(project, fake):
    _, text = outcomes(project, fake, "--weir-races", "-k", "unmarked", status=0)
    assert "nothing was checked" in text


def test_without_an_option_the_mark_does_nothing(project, fake):
    env = {"WEIR_PROGRAM": "/nonexistent"}
    found, text = outcomes(project, fake, "-k", "correct", status=0, env=env)
    assert found == {CORRECT: ("passed", "")} and "weir:" not in text
