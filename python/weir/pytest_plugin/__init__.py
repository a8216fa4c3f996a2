"""`pytest --weir-races` and `--weir-shake`.

pytest loads this module in every run of the environment, so it only declares the options and the
mark. checks.py does the work, and child.py is its other half, in the process that weir runs.

PYTEST_DONT_REWRITE, or pytest warns that child.py has imported this module before it could.
"""

from __future__ import annotations

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("weir", "races between CUDA streams")
    group.addoption(
        "--weir-races",
        action="store_true",
        help="capture each test that is marked `weir`, and fail it if two of its ops race",
    )
    group.addoption(
        "--weir-shake",
        action="store_true",
        help="run each test that is marked `weir` under delays, and fail it if they break it",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "weir(strict=False, repeat=2, **options): check this test under --weir-races and "
        "--weir-shake; further options, such as runs=20, go to `weir shake`",
    )
    is_child = config.pluginmanager.has_plugin(f"{__name__}.child")
    if (config.option.weir_races or config.option.weir_shake) and not is_child:
        config.pluginmanager.import_plugin(f"{__name__}.checks")
