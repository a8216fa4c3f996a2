"""What Python stacks add to the time that the recorder clocks for itself in a call.

Runs on the fake driver, so it needs no GPU, and leaves out all that CUPTI costs.
"""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))
from fake_gpu import fake
from harness import ROOT, rows, weir

PROGRAM = ROOT / "tests" / "programs" / "deep.py"
STEPS = 200


def median_ns(python, trace, layers, *options):
    weir("record", *options, "-o", trace, "--", python, PROGRAM, layers, STEPS, env=fake())
    times = rows(trace, "select overhead_ns from call where role = 'launch'")
    trace.unlink()
    return statistics.median(time for (time,) in times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--layers", type=int, nargs="*", default=[6, 18])
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for layers in options.layers:
            case = options.python, Path(scratch, "trace.sqlite"), layers
            plain, stacks = (
                min(median_ns(*case, *flags) for _ in range(options.rounds))
                for flags in (["--no-stacks"], [])
            )
            print(f"{3 * layers + 4} frames: {stacks - plain:.0f} ns", flush=True)


if __name__ == "__main__":
    main()
