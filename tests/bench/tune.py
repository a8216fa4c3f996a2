"""Tunes graphed programs, and runs each with and without its plan. Needs a GPU and PyTorch.

The times are the programs' own, from runs that take turns. Outputs must be the same in all runs.
--forked saves the time of the imports. But forks have the same host addresses, so it does not test
whether a plan matches a process that has others.
"""

import re
import statistics
import sys
from contextlib import nullcontext
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))
import cases
import forks
from harness import BUILD, ROOT, WEIR

INFERENCE = ROOT / "tests" / "programs" / "apps" / "inference.py"
PRELOADED = "torchvision", "torch._inductor.compile_fx", "transformers.models.llama.modeling_llama"
STEPS = 1000
NO_SLOWER = 0.99
TARGETS = {"inception": 1.35, "llama": 1.08}
NAMES = ["c", *TARGETS, "compiled", "experts", "googlenet"]


def command_of(name, python, steps, *words):
    if name == "c":
        return [BUILD / "tests" / "graphed", steps, "cache", "timed", *words]
    return [*python, INFERENCE, name, steps]


def runs_take(case, python, plan, options):
    """The median step in ms without and with the plan, and the different outputs of all runs."""
    program = command_of(case.name, python, options.steps, "wild")
    arms = [program, [WEIR, "run", "--plan", plan, "--", *program]]
    times, outputs = ([], []), set()
    for turn in range(options.rounds):
        for arm in (turn % 2, 1 - turn % 2):
            done = case.run(*arms[arm])
            times[arm].append(float(re.search(r"step: ([\d.]+) ms", done.stdout)[1]))
            outputs.add(done.stdout.splitlines()[0])
            if arm:
                rewired = sum(map(int, re.findall(r"rewired (\d+)", done.stderr)))
    return [statistics.median(each) for each in times], outputs, rewired


def measure(case, python, options):
    plan = case.log.with_suffix(".plan")
    program = command_of(case.name, python, options.steps)
    answer, seconds, _ = cases.timed(case.ask, "tune", "-o", plan, "--", *program)
    (before_ms, after_ms), outputs, rewired = runs_take(case, python, plan, options)
    graphs, speedup = answer["graphs"], before_ms / after_ms
    target = TARGETS.get(case.name, NO_SLOWER)
    cases.row(
        case.name,
        f"{answer['result']}, {seconds:.0f} s",
        ", ".join(f"{graph['ordered_nodes']} of {graph['nodes']}" for graph in graphs),
        f"{answer['added_bytes'] / 2**20:.1f}",
        f"{answer['tuned']['step_speedup']:.2f}" if "tuned" in answer else "none",
        rewired,
        f"{before_ms:.3f}, {after_ms:.3f}",
        f"{speedup:.2f}",
        f"{target}: {'met' if speedup >= target else 'MISSED'}",
        "same" if len(outputs) == 1 else "DIFFER",
    )


def main():
    parser = cases.new_parser(__doc__, NAMES)
    parser.add_argument("--rounds", type=int, default=3, help="of runs with and without the plan")
    parser.add_argument("--steps", type=int, default=STEPS)
    parser.add_argument("--forked", action="store_true", help="fork each run from one process")
    options = parser.parse_args()
    interpreter = forks.python(PRELOADED) if options.forked else nullcontext([sys.executable])
    cases.print_gpu()
    tuned = ["Tuning", "Nodes that keep order", "Added MiB", "Its speed-up"]
    real = ["Graphs rewired", "ms a step, without and with", "Speed-up", "Target", "Outputs"]
    cases.heading("Program", *tuned, *real)
    with cases.folder(options.keep) as folder, interpreter as python:
        for name in options.cases:
            cases.attempt(measure, cases.Case(folder, name), python, options)


if __name__ == "__main__":
    main()
