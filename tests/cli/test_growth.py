"""A command's work and output grow no faster than its input. Work is counted in instructions."""

import shutil

import pytest
import shapes
from harness import BUILD

MOST_GROWTH = 12
SANITIZED = "WEIR_SANITIZE:BOOL=ON" in (BUILD / "CMakeCache.txt").read_text()

counts = pytest.mark.skipif(
    SANITIZED or not shutil.which("valgrind"), reason="needs valgrind, and no sanitizers"
)


def work(command, trace):
    return shapes.instructions(shapes.command(command, trace)[0])


@pytest.mark.parametrize("shape", ["requests", "handlers", "relays", "barriers"])
def test_a_trace_of_ten_times_the_streams_is_ten_times_as_large(shape, tmp_path):
    small, large = (shapes.write(shape, ops, tmp_path).stat().st_size for ops in (4000, 40_000))
    assert large < MOST_GROWTH * small


@counts
@pytest.mark.parametrize(
    ("shape", "command"),
    [
        ("requests", "import"),
        ("capture", "streams-16"),
        ("names", "compare"),
        ("workers", "races"),
        ("workers", "streams-16"),
    ],
)
def test_ten_times_the_ops_take_ten_times_the_work(shape, command, tmp_path):
    small, large = (work(command, shapes.write(shape, ops, tmp_path)) for ops in (1500, 15_000))
    assert large < MOST_GROWTH * small


@counts
def test_inferring_waits_on_thirty_times_the_streams_takes_under_twice_the_work(tmp_path):
    few, many = (
        work("import-unlinked", shapes.write("forks", 4000, tmp_path, lanes)) for lanes in (8, 248)
    )
    assert many < 2 * few
