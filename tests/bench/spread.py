"""More streams from a one-stream capture, beside the hand-written program. Needs a GPU and PyTorch.

weir gets no annotations. The hand-written forms run unrecorded, in processes that take turns. They
have N side streams beside the main one, where weir has N streams in all.
"""

import statistics
import sys
from dataclasses import dataclass
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))
import cases
import forks
import turns
from harness import TORCH_PROGRAMS
from rewrites import WARMUP

RECORDED_STEPS = 10


@dataclass
class Program:
    arguments: str
    steps: int  # in a round
    streams: tuple = (2, 4, 8)
    change: tuple = ()  # that weir and the program both take


PROGRAMS = {
    "narrow": Program("branches --kind narrow", 20),
    "copy": Program("branches --kind copy", 8),
    "wide": Program("branches --kind wide", 8),
    "bandwidth": Program("branches --kind bandwidth", 20),
    "decode": Program("decode", 50, streams=(3,), change=("--graph",)),
}


def measure(case, python, options):
    program = PROGRAMS[case.name]
    name, *arguments = [*program.arguments.split(), "--warmup", WARMUP]
    script = [*python, TORCH_PROGRAMS / f"{name}.py", *arguments]
    case.record(
        f"--capture --skip {WARMUP} --steps {RECORDED_STEPS}",
        [*script, "--streams", 0, "--steps", RECORDED_STEPS + 1],
    )
    paced = [*python, turns.PACED, name, *arguments, "--steps", program.steps, *program.change]
    truths = turns.take({n: [*paced, "--streams", n] for n in program.streams}, options.rounds)
    case.note(truths)
    sweep = ["sweep", case.trace, "--streams", ",".join(map(str, program.streams)), *program.change]
    replayed = case.ask(*sweep, "--replay", "--verify", "--rounds", options.replay_rounds)
    assert replayed["kernels"] == "real"
    settings = (answer["settings"][1:] for answer in (replayed, case.ask(*sweep)))
    for count, real, simulated in zip(program.streams, *settings, strict=True):
        truth_ns = statistics.median(truths[count])
        layout = real["layout"]
        cases.row(
            " ".join([case.name, *program.change]),
            count,
            f"{truth_ns / 1e3:.0f}",
            *(f"{each['changed']['step_ns'] / truth_ns - 1:+.1%}" for each in (real, simulated)),
            "yes" if real["verification"]["passed"] else "NO",
            f"{layout['new_streams']}, {layout['waits']}" if layout["applied"] else "none",
        )


def main():
    parser = cases.new_parser(__doc__, list(PROGRAMS))
    parser.add_argument("--rounds", type=int, default=5, help="of the hand-written programs")
    parser.add_argument("--replay-rounds", type=int, default=3)
    options = parser.parse_args()
    cases.print_gpu()
    times = ["Hand-written, us a step", "Replay", "Simulator"]
    cases.heading("Program", "Streams", *times, "Verified", "New streams, waits")
    with cases.folder(options.keep) as folder, forks.python() as python:
        for name in options.cases:
            cases.attempt(measure, cases.Case(folder, name), python, options)


if __name__ == "__main__":
    main()
