"""Makes a pytest run only one test, and exit with that test's outcome.

The process gets the user's own arguments, so that the test has its options, plugins and fixtures.
This plugin overrides those that choose tests or workers, or that would touch the user's files.
"""

import os
import tempfile
from collections.abc import Generator
from contextlib import nullcontext
from itertools import dropwhile

import pytest

import weir

_reports: list[pytest.TestReport] = []


def name_in_file(item: pytest.Item) -> str:
    """Unlike the node id, this does not depend on the root folder or on xdist's groups."""
    nodes = dropwhile(lambda node: not isinstance(node, pytest.File), item.listchain())
    return "::".join(node.name for node in nodes)


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--weir-file", help="the file of the test to run")
    parser.addoption("--weir-test", help="its name in that file")
    parser.addoption("--weir-repeat", type=int, default=1, help="how often to run it")
    parser.addoption("--weir-window", action="store_true", help="record only the test")


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, object, object]:
    with tempfile.TemporaryDirectory() as folder:
        config.args = [config.option.weir_file]
        vars(config.option).update(
            basetemp=os.path.join(folder, "pytest"),  # pytest empties it
            cacheclear=False,
            dist="no",
            distload=False,
            lf=False,
            log_file=os.devnull,
            numprocesses=0,
            pyargs=False,
            runxfail=True,
            stepwise=False,
            trace=False,
            tx=[],
            usepdb=False,
            xmlpath=None,
        )
        return (yield)


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.set_blocked("lfplugin")  # it would overwrite the list of failed tests


@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop(session: pytest.Session) -> bool:
    option = session.config.option
    for item in session.items:
        if name_in_file(item) == option.weir_test:
            with weir.window() if option.weir_window else nullcontext():
                for _ in range(option.weir_repeat):
                    item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
    return True


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    _reports.append(report)


@pytest.hookimpl(trylast=True)
def pytest_sessionfinish(session: pytest.Session) -> None:
    """Only a test that ran to its end has passed: one that skips itself has not."""
    if not _reports:
        session.exitstatus = pytest.ExitCode.NO_TESTS_COLLECTED
    elif all(report.passed for report in _reports):
        session.exitstatus = pytest.ExitCode.OK
    else:
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
