"""Checks each marked test in a pytest process of its own, before the test runs here as usual.

The recorder must be in a process from its start, and a capture covers one window, so a process for
each test is what ties a race to its test. The check comes before the test's fixtures, which may
hold a port or most of the GPU. A test that could not be checked fails: it must not look safe.
"""

import os
import sys
import tempfile
import warnings
from collections.abc import Generator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pytest

from .._command import Answer, Error, Option, WeirWarning, ask, execute, option_words
from . import child

CHECKED = ("weir", "checked")
SHAKE_REPEAT = 2  # CUDA may wait for the GPU when it loads a kernel, which hides a first run's race


@dataclass
class Outcome:
    """What the checks of one test have to say."""

    findings: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)  # of the checks themselves
    doubts: list[str] = field(default_factory=list)  # possible races


OUTCOME = pytest.StashKey[Outcome]()


def _child_command(item: pytest.Item, **options: Option) -> list[str]:
    own = {"weir_file": item.path, "weir_test": child.name_in_file(item), **options}
    words = [*option_words(own), *map(str, item.config.invocation_params.args)]
    return [sys.executable, "-m", "pytest", "-p", child.__name__, *words]


def _record(
    item: pytest.Item, trace: Path, *options: str, **child_options: Option
) -> tuple[bool, str]:
    """Whether the test passed under the recorder, and what the two printed."""
    output = str(trace).replace("%", "%%")
    command = _child_command(item, weir_window=True, **child_options)
    words = ["record", "--keep-overhead", "--output", output, *options, "--", *command]
    done = execute(words, cwd=item.config.invocation_params.dir)
    return done.returncode == 0, done.stderr + done.stdout


def _line(side: Mapping[str, Any], test_file: Path) -> str:
    """Where one side of a race was launched: in the test's own file, if the stack has that."""
    own = (frame for frame in side["stack"] if frame["file"] == str(test_file))
    frame = next(own, next(iter(side["stack"]), None))
    return (
        f"{os.path.basename(frame['file'])}:{frame['line']}"
        if frame
        else side.get("name", "the host")
    )


def _race_message(answer: Answer, item: pytest.Item) -> str:
    race = [*answer["races"], *answer["possible"]][0]
    first, second = (_line(race[side] or race["host"], item.path) for side in ("first", "second"))
    kind = "race" if answer["races"] else "possible race"
    return f"{kind} between {first} and {second}\n\n{answer}"


def _races_find(item: pytest.Item, strict: bool) -> Answer:
    """A race may well fail its test, so the capture of a failed run is searched too."""
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder, "test.sqlite")
        passed, output = _record(item, trace, "--capture=all")
        if not trace.exists():
            raise Error(f"nothing was recorded\n\n{output}")
        try:
            answer = ask("races", [str(trace), *option_words({"strict": strict})])
        except Error as error:
            raise Error(f"{error}\n\n{output}") from None
    if answer.passed and not passed:
        raise Error(f"the test did not pass while it was recorded\n\n{output}")
    return answer


def _races_check(item: pytest.Item, strict: bool, outcome: Outcome) -> None:
    answer = _races_find(item, strict)
    if not answer.passed:
        outcome.findings.append(_race_message(answer, item))
    elif answer["possible"]:
        outcome.doubts.append(_race_message(answer, item))
    else:
        item.add_report_section("setup", "weir races", answer.text)


def _shake_check(item: pytest.Item, repeat: int, options: Mapping[str, Option]) -> str | None:
    """The test's assertions are the judge, and pytest's output, with its timings, is not."""
    command = _child_command(item, weir_repeat=repeat)
    words = [*option_words({**options, "check": "true"}), "--", *command]
    answer = ask("shake", words, cwd=item.config.invocation_params.dir)
    if answer.status == 1:
        return f"the test fails when its streams are shaken\n\n{answer}"
    if not answer.passed:
        raise Error(answer.text)
    # To `weir shake`, a program that always fails in the same way is steady.
    with tempfile.TemporaryDirectory() as folder:
        passed, output = _record(item, Path(folder, "test.sqlite"), weir_repeat=repeat)
    if not passed:
        remedy = "; if it can run only once in a process, mark it weir(repeat=1)"
        raise Error(f"it fails without delays too{remedy if repeat > 1 else ''}\n\n{output}")
    item.add_report_section("setup", "weir shake", answer.text)
    return None


def _check(
    item: pytest.Item, *, strict: bool = False, repeat: int = SHAKE_REPEAT, **options: Option
) -> Outcome:
    outcome, shaken = Outcome(), None
    if item.config.option.weir_shake:
        try:
            shaken = _shake_check(item, repeat, options)
        except Error as error:
            outcome.failures.append(f"weir could not shake this test: {error}")
    # Shaking knows the op that must be late. Only a capture knows the other, and their lines.
    if item.config.option.weir_races or shaken:
        try:
            _races_check(item, strict or bool(shaken), outcome)
        except Error as error:
            outcome.failures.append(f"weir could not search this test for races: {error}")
    if shaken:
        outcome.findings.append(shaken)
    return outcome


def pytest_runtest_setup(item: pytest.Item) -> None:
    """pytest calls this after the skip marks and conftest.py, and before it sets up fixtures."""
    if not (mark := item.get_closest_marker("weir")):
        return
    if mark.args:
        pytest.fail("the mark `weir` takes only keywords", pytrace=False)
    # The commands' warnings go with the test's report, whatever the user's filters make errors.
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        item.stash[OUTCOME] = _check(item, **mark.kwargs)
    if caught:
        text = "".join(f"{warning.message}\n" for warning in caught)
        item.add_report_section("setup", "weir warnings", text)
    item.user_properties.append(CHECKED)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    """A race outranks the failure that it may cause, and that outranks a check that failed."""
    outcome = item.stash.get(OUTCOME, Outcome())
    if outcome.findings:
        pytest.fail("\n\n".join(outcome.findings + outcome.failures), pytrace=False)
    for doubt in outcome.doubts:
        item.warn(WeirWarning(doubt))
    yield
    if outcome.failures:
        pytest.fail("\n\n".join(outcome.failures), pytrace=False)


def pytest_terminal_summary(terminalreporter: Any) -> None:
    """Under xdist, only the reports tell what the workers did."""
    reports = (report for group in terminalreporter.stats.values() for report in group)
    checked = {
        report.nodeid: report.passed
        for report in reports
        if getattr(report, "when", None) == "call" and CHECKED in report.user_properties
    }
    terminalreporter.write_line(
        f"weir: {sum(checked.values())} of {len(checked)} marked tests passed"
        if checked
        else "weir: nothing was checked, as no test with @pytest.mark.weir ran"
    )
