"""The time and memory that it takes to merge the traces of a large job, and to simulate it.

Each rank is the same synthetic program, with collectives.
"""

import argparse
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))
from harness import WEIR, value
from importing import measure
from shapes import job_write


def show(title, *arguments):
    cost, _ = measure(WEIR, *arguments)
    print(f"{title:22} {cost.wall_s:6.1f} s, CPU {cost.cpu_s:6.1f} s, {cost.peak_mb:5.0f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=64)
    parser.add_argument("--ops", type=int, default=100_000, help="of each rank")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        trace = Path(scratch, "job.sqlite")
        show(
            "import",
            "import",
            job_write(Path(scratch, "job"), options.ranks, options.ops),
            "-o",
            trace,
        )
        show("simulate --streams 1", "simulate", trace, "--streams", "1")
        counts = [value(trace, f"select count(*) from {view}") for view in ("op", "collective")]
        print("{} ops, {} collectives, {:.0f} MB".format(*counts, trace.stat().st_size / 1e6))


if __name__ == "__main__":
    main()
