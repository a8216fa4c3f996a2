"""How the cost of each command grows from a trace to one ten times its size.

Prints the CPU time, peak memory and size of the file written, and marks each ratio above twelve.
Exits with 1 if there is one.
"""

import argparse
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))
import shapes
from harness import WEIR
from importing import measure

MOST_GROWTH = 12


def cost_of(command, trace, options):
    """The least CPU time of some rounds, the peak memory, and the size of what it wrote."""
    arguments, output = shapes.command(command, trace)
    costs = [
        measure(options.weir, *arguments, statuses=shapes.STATUSES)[0]
        for _ in range(1 if options.instructions else options.rounds)
    ]
    work = min(cost.cpu_s for cost in costs)
    if options.instructions:
        work = shapes.instructions(arguments, options.weir) / 1e9
    size_mb = output.stat().st_size / 1e6 if output else 0
    if output:
        output.unlink()
    return work, costs[0].peak_mb, size_mb


def row_print(shape, command, small, large, work_unit):
    """Returns whether anything grew too much."""
    ratios = [after / before if before else 0 for before, after in zip(small, large, strict=True)]
    cells = [
        f"{after:8.2f} {unit:2} x{ratio:5.1f}{'!' if ratio > MOST_GROWTH else ' '}"
        for after, unit, ratio in zip(large, (work_unit, "MB", "MB"), ratios, strict=True)
        if after
    ]
    print(f"{shape:9} {command:16}", *cells, flush=True)
    return max(ratios) > MOST_GROWTH


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=shapes.SHAPES)
    parser.add_argument("--commands", nargs="*", default=shapes.COMMANDS, choices=shapes.COMMANDS)
    parser.add_argument("--ops", type=int, default=15_400, help="of the smaller trace")
    parser.add_argument("--instructions", action="store_true", help="count them, in place of time")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--weir", default=WEIR, help="another build to measure")
    options = parser.parse_args()
    print(f"{options.ops * 10} ops against {options.ops}: work, peak memory, file written")
    above = 0
    for shape in options.shapes:
        with tempfile.TemporaryDirectory() as scratch:
            traces = [shapes.write(shape, n * options.ops, Path(scratch)) for n in (1, 10)]
            for command in options.commands:
                if shapes.applies(command, shape):
                    costs = [cost_of(command, trace, options) for trace in traces]
                    above += row_print(shape, command, *costs, "G" if options.instructions else "s")
    print(f"{above} rows have a ratio above {MOST_GROWTH}")
    return bool(above)


if __name__ == "__main__":
    sys.exit(main())
