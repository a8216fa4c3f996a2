"""What recording costs, and how close an unchanged replay and simulation come to the program.

Each workload runs in processes that take turns, round by round: unrecorded, under `weir record`
with and without Python stacks, and under torch.profiler with and without with_stack. Those that
record also have rounds in which they do not. Needs a GPU and PyTorch.
"""

import argparse
import statistics
import sys
from collections import defaultdict
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))
import cases
import turns
from harness import WEIR, rows, weir, weir_json

WORKLOADS = {
    "decode": "decode --steps 50",
    "train": "train --streams 4 --steps 12",
    "narrow": "branches --kind narrow --steps 150",
    "wide": "branches --kind wide --steps 40",
}
COPIES = 2
RECORDERS = {"weir": [], "weir --no-stacks": ["--no-stacks"]}


class Worker(turns.Worker):
    def __init__(self, workload, *prefix):
        super().__init__(*prefix, sys.executable, turns.PACED, *workload.split())

    def recorded_round(self):
        weir("start", self.process.pid)
        step_ns = self.round()
        return step_ns, weir("stop", self.process.pid).stdout.strip()


def spread(times):
    low, middle, high = (pick(times) / 1e3 for pick in (min, statistics.median, max))
    return f"{middle:.0f} us ({low:.0f} to {high:.0f})"


def rounds_take(workers, rounds):
    """The times a step of each way to run, and the traces of `weir`'s rounds."""
    times, traces = defaultdict(list), []
    for _ in range(rounds):
        for copy in workers:
            times["unrecorded"].append(copy["unrecorded"].round())
            times["weir, before a window"].append(copy["weir"].round())
    for _ in range(rounds):
        for copy in workers:
            times["unrecorded"].append(copy["unrecorded"].round())
            for label in RECORDERS:
                step_ns, trace = copy[label].recorded_round()
                times[label].append(step_ns)
                times[f"{label}, after a window"].append(copy[label].round())
                traces += [trace] if label == "weir" else []
            if profiled := cases.attempt(profiled_rounds, copy["profiler"]):
                for label, step_ns in profiled.items():
                    times[label].append(step_ns)
    return times, traces


def profiled_rounds(worker):
    return {
        "torch.profiler": worker.round("profiler"),
        "torch.profiler, with_stack": worker.round("with_stack"),
        "torch.profiler, afterwards": worker.round(),
    }


def compare(name, workers, options):
    times, traces = rounds_take(workers, options.rounds)
    by_time = [trace for _, trace in sorted(zip(times["weir"], traces, strict=True))]
    for engine in options.engines:
        # A replay takes seconds, so only the trace of the median round is replayed.
        chosen = by_time if engine == "simulate" else [by_time[len(by_time) // 2]]
        times[engine] = [weir_json(engine, trace)["baseline"]["step_ns"] for trace in chosen]
    print(f"{name} on {rows(traces[0], 'select name from device')[0][0]}")
    for label, each in times.items():
        ratio = statistics.median(each) / statistics.median(times["unrecorded"])
        print(f"  {label:34}{ratio:6.3f}  {spread(each)}", flush=True)
        if options.keep:
            print(f"    {[ns // 1000 for ns in each]}")


def workers_start(workload, stem):
    workers = {label: Worker(workload) for label in ("unrecorded", "profiler")}
    for label, flags in RECORDERS.items():
        trace = f"{stem}{''.join(flags)}.sqlite"
        workers[label] = Worker(workload, WEIR, "record", "--wait", *flags, "-o", trace, "--")
    return workers


def workload_measure(name, folder, options):
    copies = [workers_start(WORKLOADS[name], folder / f"{name}{i}") for i in range(COPIES)]
    workers = [worker for copy in copies for worker in copy.values()]
    try:
        for worker in workers:
            worker.step_ns()
        compare(name, copies, options)
    finally:
        turns.dismiss(workers)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--engines", nargs="*", default=["replay", "simulate"])
    parser.add_argument("--keep", type=Path, help="a folder for the traces; prints each round too")
    options = parser.parse_args()
    with cases.folder(options.keep) as folder:
        for name in options.workloads:
            cases.attempt(workload_measure, name, folder, options)


if __name__ == "__main__":
    main()
