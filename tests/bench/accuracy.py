"""The simulator's error on the recordings in tests/data/accuracy/. Needs no GPU.

Each case is a recording, a change, and the step times of the program after it was really changed in
that way, measured without the recorder. --remake records and measures them all again, which needs
a GPU to itself and PyTorch, and takes about a minute.
"""

import json
import lzma
import statistics
import sys
from dataclasses import dataclass
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))
import cases
import forks
import measured
import turns
from examples import WORKLOAD
from harness import TORCH_PROGRAMS, rows, run, value, weir

ROUNDS = 7
DELAYED = Path(__file__).with_name("delayed.py")


@dataclass(frozen=True)
class Rewrite:
    """A form of a program, and the change that asks weir about it."""

    change: str = ""  # "merge N" stands for the --merge options that leave N side streams
    options: str = ""  # of the program
    delay: tuple[str, int] | None = None  # a range, and nanoseconds
    queues: int | None = None
    workers: int = 1
    serial: bool = False  # weir is given the recording that has no side streams


@dataclass(frozen=True)
class Program:
    command: str  # the name of a PyTorch script, or else of a C workload; and its options
    skip: int
    recorded_steps: int
    round_steps: int
    rewrites: list[Rewrite]  # besides the unchanged program


def merged(count: int) -> Rewrite:
    return Rewrite(f"merge {count}", f"--streams {count}")


def spread(count: int) -> Rewrite:
    return Rewrite(
        f"--independent range:branch --streams {count}", f"--streams {count}", serial=True
    )


def delayed(name: str, ms: int) -> Rewrite:
    return Rewrite(f"--delay range:{name}={ms}ms", delay=(name, ms * 1_000_000))


def workers(count: int, kind: str) -> Rewrite:
    options = f"--workers {count} --as {kind}"
    return Rewrite(options, options, workers=count)


def branches(kind: str, recorded_steps: int, round_steps: int, *rewrites: Rewrite) -> Program:
    command = f"branches.py --streams 8 --kind {kind} --warmup 10"
    return Program(command, 15, recorded_steps, round_steps, list(rewrites))


GRAPH = Rewrite("--graph", "--graph")
SERIAL = Rewrite("", "--streams 0", serial=True)
ONE_QUEUE = Rewrite("--queues 1", queues=1)
ONE_STREAM = Rewrite("--streams 1", "--streams 1")
NARROW = [
    *map(merged, (1, 2, 4)),
    delayed("branch", 1),
    GRAPH,
    ONE_QUEUE,
    SERIAL,
    *map(spread, (2, 4, 8)),
]
BANDWIDTH = [merged(1), merged(2), delayed("branch", 1), SERIAL, spread(2), spread(8)]
PROGRAMS = {
    "narrow": branches("narrow", 20, 40, *NARROW),
    "bandwidth": branches("bandwidth", 10, 15, *BANDWIDTH),
    "copy": branches("copy", 8, 8, merged(1), merged(2)),
    "wide": branches("wide", 8, 6, merged(1), delayed("branch", 3)),
    "train": Program("train --microbatches 4 --streams 4 --layers 4", 8, 4, 6, [ONE_STREAM]),
    "decode": Program(
        "decode", 40, 30, 100, [GRAPH, workers(2, "processes"), workers(4, "threads")]
    ),
    "decode-torch": Program("decode.py --warmup 10", 15, 20, 30, [GRAPH, delayed("head", 3)]),
}


def change_options(rewrite: Rewrite, trace: Path) -> list[str]:
    if not rewrite.change.startswith("merge"):
        return rewrite.change.split()
    count = int(rewrite.change.split()[1])
    query = """select op.stream from op join stream on stream.id = op.stream
        where stream.kind != 'legacy' group by 1 order by min(call_id)"""
    streams = [str(stream) for (stream,) in rows(trace, query)]
    return [f"--merge={','.join(streams[first::count])}" for first in range(count)]


def record(program: Program, trace: Path, python: list[str], *options: str) -> None:
    name, *arguments = program.command.split()
    command = [*python, TORCH_PROGRAMS / name] if name.endswith(".py") else [WORKLOAD, name]
    steps = program.skip + 3 * program.recorded_steps
    window = ["--skip", program.skip, "--steps", program.recorded_steps]
    weir("record", "-o", trace, *window, "--", *command, *arguments, *options, "--steps", steps)


def measure(program: Program, rewrites: list[Rewrite], python: list[str]) -> list[list[int]]:
    """For each rewrite, its time a step in each round."""
    name, *arguments = [*program.command.split(), "--steps", str(program.round_steps)]
    if not name.endswith(".py"):
        command = [WORKLOAD, name, *arguments, "--rounds", ROUNDS, "--json"]
        outputs = [run(*command, *each.options.split()).stdout for each in rewrites]
        return [json.loads(output)["rounds_ns"] for output in outputs]
    commands = {}
    for each in rewrites:
        env = ["env", f"CUDA_DEVICE_MAX_CONNECTIONS={each.queues}"] if each.queues else []
        delay = [DELAYED, *each.delay] if each.delay else []
        paced = [turns.PACED, name.removesuffix(".py"), *arguments, *each.options.split()]
        commands[each] = [*env, *python, *delay, *paced]
    times = turns.take(commands, ROUNDS)
    return [times[each] for each in rewrites]


def remake(scratch: Path, python: list[str]) -> None:
    made = []
    for name, program in PROGRAMS.items():
        rewrites = [Rewrite(), *program.rewrites]
        traces = {False: scratch / f"{name}.sqlite", True: scratch / f"{name}-serial.sqlite"}
        record(program, traces[False], python)
        if SERIAL in rewrites:
            record(program, traces[True], python, *SERIAL.options.split())
        for each, rounds_ns in zip(rewrites, measure(program, rewrites, python), strict=True):
            trace = traces[each.serial]
            made.append(
                measured.Case(trace.stem, change_options(each, trace), each.workers, rounds_ns)
            )
    for trace in scratch.glob("*.sqlite"):
        packed = lzma.compress(trace.read_bytes(), preset=9 | lzma.PRESET_EXTREME)
        (measured.FOLDER / f"{trace.name}.xz").write_bytes(packed)
    measured.save(made)


def report(scratch: Path) -> None:
    results = measured.simulate_all(scratch)
    print("On", value(scratch / f"{results[0].case.recording}.sqlite", "select name from device"))
    cases.heading("Recording", "Change", "Measured, us a step", "Error", "Bounds")
    for each in results:
        rounds_us = [round(ns / 1e3) for ns in each.case.rounds_ns]
        cases.row(
            each.case.recording,
            " ".join(each.case.change),
            f"{statistics.median(rounds_us)} ({min(rounds_us)} to {max(rounds_us)})",
            f"{each.error:+.1%}",
            f"{each.low:+.1%} to {each.high:+.1%}" + ("" if each.bounds_hold else ", miss"),
        )
    cases.heading("Rounds", "Cases", "Median", "Mean", "Worst", "Bounds hold", "Their median width")
    for name, steady in (("steady", True), ("scattered", False)):
        score = measured.score([each for each in results if each.case.is_steady == steady])
        errors = [f"{error:.1%}" for error in (score.median, score.mean, score.worst)]
        cases.row(name, score.cases, *errors, score.bounds_hold, f"{score.bounds_width:.0%}")


def main() -> None:
    parser = cases.new_parser(__doc__)
    parser.add_argument("--remake", action="store_true", help="record and measure again")
    options = parser.parse_args()
    with cases.folder(options.keep) as scratch:
        if options.remake:
            with forks.python(["torch"]) as python:
                # The import must not run beside a measurement.
                run(*python, TORCH_PROGRAMS / "branches.py", "--help")
                remake(scratch, python)
        report(scratch)


if __name__ == "__main__":
    main()
