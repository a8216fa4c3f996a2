"""Runs weir on tests/fake-driver, whose fake.h lists the settings."""

from pathlib import Path

import pytest
from harness import BUILD, lives

FOLDER = BUILD / "tests" / "fake-driver"

needed = pytest.mark.skipif(
    not (FOLDER / "libcuda.so.1").exists(), reason="needs a build with a CUDA toolkit"
)


def fake(**settings):
    """The environment for the fake driver: fake(gpus=2) sets FAKE_CUDA_GPUS."""
    variables = {f"FAKE_CUDA_{key.upper()}": str(value) for key, value in settings.items()}
    return {
        "LD_LIBRARY_PATH": str(FOLDER),
        "WEIR_CUPTI": str(FOLDER / "libcupti.so.13"),
        "WEIR_SANITIZER_API": str(FOLDER),
        **variables,
    }


# Also in a build without the fake driver, where the real one answers.
NO_GPU = {**fake(gpus=0), "CUDA_VISIBLE_DEVICES": ""}


def logged(log, word):
    """The (pid, tid, rest) of each line of a FAKE_CUDA_LOG that is about word."""
    lines = [line.split() for line in Path(log).read_text().splitlines()]
    return [(int(pid), int(tid), " ".join(rest)) for pid, tid, what, *rest in lines if what == word]


def survivors(log):
    """The processes that started the driver and still run."""
    return [pid for pid, _, _ in logged(log, "start") if lives(pid)]
