"""Shared fixtures, and skipping the tests that need what this machine lacks."""

import ctypes
import functools
import importlib.util

import programs
import pytest
from harness import ROOT, run
from recorder import FAKE, Recorder


@functools.cache
def has_gpu():
    try:
        return ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
    except OSError:
        return False


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """Tests on a GPU want it to themselves."""
    return 0 if has_gpu() else None


def pytest_runtest_setup(item):
    needs_torch = item.get_closest_marker("torch")
    if (needs_torch or item.get_closest_marker("gpu")) and not has_gpu():
        pytest.skip("needs a GPU")
    if needs_torch and not importlib.util.find_spec("torch"):
        pytest.skip("needs PyTorch")


@pytest.fixture(params=["fake", pytest.param("gpu", marks=pytest.mark.gpu)])
def recorder(request, tmp_path):
    return Recorder(tmp_path, FAKE if request.param == "fake" else {})


@pytest.fixture
def fake(tmp_path):
    return Recorder(tmp_path, FAKE)


@pytest.fixture
def real(tmp_path):
    return Recorder(tmp_path, {})


@pytest.fixture
def branches(tmp_path):
    return programs.branches(tmp_path / "branches.json")


@pytest.fixture
def spools(tmp_path):
    run("tar", "-xf", ROOT / "tests" / "data" / "spools.tar.xz", "-C", tmp_path)
    return tmp_path
