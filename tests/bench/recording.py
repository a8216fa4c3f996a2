"""What recording costs, and how close an unchanged replay and simulation come to the program.

Each workload runs in processes that take turns, round by round: two unrecorded, and two under
`weir record --wait`, with the window closed and then open. Needs a GPU and PyTorch.
"""

import argparse
import statistics
import sys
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


def compare(name, plain, recorded, options):
    times = {"unrecorded": [], "outside the window": [], "recorded": []}
    traces = []
    for _ in range(options.rounds):
        for unrecorded, worker in zip(plain, recorded, strict=True):
            times["unrecorded"].append(unrecorded.round())
            times["outside the window"].append(worker.round())
            step_ns, trace = worker.recorded_round()
            times["recorded"].append(step_ns)
            traces.append(trace)
    by_time = [trace for _, trace in sorted(zip(times["recorded"], traces, strict=True))]
    for engine in options.engines:
        # A replay takes seconds, so only the trace of the median round is replayed.
        chosen = by_time if engine == "simulate" else [by_time[len(by_time) // 2]]
        times[engine] = [weir_json(engine, trace)["baseline"]["step_ns"] for trace in chosen]
    print(f"{name} on {rows(traces[0], 'select name from device')[0][0]}")
    for label, each in times.items():
        ratio = statistics.median(each) / statistics.median(times["unrecorded"])
        print(f"  {label:20}{ratio:6.3f}  {spread(each)}", flush=True)
        if options.keep:
            print(f"    {[ns // 1000 for ns in each]}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--engines", nargs="*", default=["replay", "simulate"])
    parser.add_argument("--keep", type=Path, help="a folder for the traces; prints each round too")
    options = parser.parse_args()
    with cases.folder(options.keep) as folder:
        groups = {
            name: (
                [Worker(WORKLOADS[name]) for _ in range(COPIES)],
                [
                    Worker(WORKLOADS[name], WEIR, "record", "--wait", "-o", trace, "--")
                    for trace in (folder / f"{name}{i}.sqlite" for i in range(COPIES))
                ],
            )
            for name in options.workloads
        }
        workers = [worker for plain, recorded in groups.values() for worker in plain + recorded]
        try:
            for worker in workers:
                worker.step_ns()
            for name, (plain, recorded) in groups.items():
                compare(name, plain, recorded, options)
        finally:
            turns.dismiss(workers)


if __name__ == "__main__":
    main()
