"""weir's error on recordings with known answers. Needs no GPU.

Each case is a recording, a change, and the step times of the program after it was really changed in
that way, measured without the recorder. --remake records and measures them all again, which needs
a GPU to itself and PyTorch, and takes about a minute.

The cases are those in tests/data/accuracy/, for which the model's constants were chosen. With
--held-out FOLDER they are other programs, or those that you name, and are replayed too. `--remake`
then fills that folder, and without it the same figures come from the folder on any machine.
"""

import json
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
from harness import ROOT, TORCH_PROGRAMS, WEIR, rows, run, value, weir

ROUNDS = 7
REPLAY_ROUNDS = 4
SCRIPTS = {path.name: path for path in (ROOT / "tests" / "programs").glob("*.py")}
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
    turn: int = 1  # steps in each that the program times


@dataclass(frozen=True)
class Program:
    command: str  # the name of a PyTorch script, or else of a C workload; and its options
    skip: int | None  # with None, `weir advise` chooses what to record and capture
    recorded_steps: int
    round_steps: int
    rewrites: list[Rewrite]  # besides the unchanged program
    captured: bool = False


def merged(count: int) -> Rewrite:
    return Rewrite(f"merge {count}", f"--streams {count}")


def spread(count: int, serial: bool = True) -> Rewrite:
    options = f"--streams {count}"
    return Rewrite(f"--independent range:branch {options}", options, serial=serial)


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


def varied(command: str, round_steps: int, *rewrites: Rewrite, captured: bool = True) -> Program:
    return Program(f"varied.py {command}", 12, 14, round_steps, list(rewrites), captured)


def advised(command: str, round_steps: int, *rewrites: Rewrite) -> Program:
    return Program(command, None, 40, round_steps, list(rewrites))


def held_out(command: str, round_steps: int, *rewrites: Rewrite) -> Program:
    return advised(f"held_out.py {command}", round_steps, *rewrites)


def python_threads(count: int) -> Rewrite:
    options = f"--threads {count} --turn 15 --steps 3 --warmup 1"
    return Rewrite(f"--workers {count} --as gil-threads", options, workers=count, turn=15)


PIN = Rewrite("--pin sql:pageable", "--pin")
PIN_AHEAD = Rewrite(f"{PIN.change} --drop-sync call:*StreamSynchronize", "--pin --non-blocking")
TWO, FOUR, EIGHT = (spread(count, serial=False) for count in (2, 4, 8))
OF_EIGHT = merged(1), merged(2), delayed("branch", 2), GRAPH
PROGRAMS |= {
    "unlike": varied("wide --streams 8", 10, merged(1), merged(3), GRAPH),
    "scans": varied("narrow", 10, TWO, EIGHT),
    "duplex": varied("duplex", 10, TWO, FOUR),
    "gates": varied("small", 40, FOUR, EIGHT, GRAPH),
    "upload": varied("upload", 8, PIN, PIN_AHEAD),
    "recurrent": varied("recurrent", 30, GRAPH, *map(python_threads, (2, 4)), captured=False),
    "towers": advised("varied.py towers --streams 8", 10, *OF_EIGHT),
    "heads": advised("varied.py heads", 10, TWO, FOUR, GRAPH),
}
HELD_OUT = {
    "experts": held_out("experts --streams 8", 10, *OF_EIGHT),
    "stencils": held_out("stencils", 10, TWO, FOUR, GRAPH),
    "spectra": held_out("spectra --streams 4", 10, merged(1), merged(2)),
    "offload": held_out("offload", 10, TWO, FOUR),
    "video": held_out("video", 10, PIN, PIN_AHEAD),
    "sampler": held_out("sampler", 30, GRAPH, *map(python_threads, (2, 4))),
}


def change_options(rewrite: Rewrite, trace: Path) -> list[str]:
    if not rewrite.change.startswith("merge"):
        return rewrite.change.split()
    count = int(rewrite.change.split()[1])
    query = """select op.stream from op join stream on stream.id = op.stream
        where stream.kind != 'legacy' group by 1 order by min(call_id)"""
    streams = [str(stream) for (stream,) in rows(trace, query)]
    return [f"--merge={','.join(streams[first::count])}" for first in range(count)]


def record(program: Program, case: cases.Case, python: list[str], *options: str) -> None:
    name, *arguments = program.command.split()
    script = SCRIPTS.get(name, TORCH_PROGRAMS / name)
    command = [*python, script] if name.endswith(".py") else [WORKLOAD, name]
    command += [*arguments, *options, "--steps", (program.skip or 0) + 3 * program.recorded_steps]
    if program.skip is None:
        case.run(WEIR, "advise", "-o", case.trace, "--", *command)
        return
    window = f"--skip {program.skip} --steps {program.recorded_steps}"
    case.record(window + " --capture" * program.captured, command)


def measure(program: Program, rewrites: list[Rewrite], python: list[str]) -> dict[Rewrite, list]:
    """For each rewrite that runs, its time a step in each round."""
    name, *arguments = [*program.command.split(), "--steps", str(program.round_steps)]
    if not name.endswith(".py"):
        command = [WORKLOAD, name, *arguments, "--rounds", ROUNDS, "--json"]
        outputs = {each: run(*command, *each.options.split()).stdout for each in rewrites}
        return {each: json.loads(output)["rounds_ns"] for each, output in outputs.items()}
    commands = {}
    for each in rewrites:
        env = ["env", f"CUDA_DEVICE_MAX_CONNECTIONS={each.queues}"] if each.queues else []
        delay = [DELAYED, *each.delay] if each.delay else []
        paced = [turns.PACED, name.removesuffix(".py"), *arguments, *each.options.split()]
        commands[each] = [*env, *python, *delay, *paced]
    times = turns.take(commands, ROUNDS)
    return {each: [ns // each.turn for ns in rounds_ns] for each, rounds_ns in times.items()}


def cases_make(program: Program, case: cases.Case, python: list[str]) -> list[measured.Case]:
    rewrites = [Rewrite(), *program.rewrites]
    serial = cases.Case(case.trace.parent, f"{case.name}-serial")
    record(program, case, python)
    if SERIAL in rewrites:
        record(program, serial, python, *SERIAL.options.split())
    made = []
    for each, rounds_ns in measure(program, rewrites, python).items():
        trace = (serial if each.serial else case).trace
        made.append(measured.Case(trace.stem, change_options(each, trace), each.workers, rounds_ns))
    return made


def replays_add(made: measured.Case, case: cases.Case) -> None:
    """Stand-ins cost another start, so only the unchanged program gets both kinds of kernel.

    Real kernels refuse --independent where the allocator gave two branches one block. The capture
    then has to show which work can overlap."""
    change = made.change[2:] if made.change[:1] == ["--independent"] else made.change
    for options in ([], ["--stand-in"]):
        if options and (made.change or "stand-in" in made.replays):
            return
        answer = case.ask("replay", case.trace, *change, *options, "--rounds", REPLAY_ROUNDS)
        made.replays[answer["kernels"]] = answer


def remake(
    programs: dict[str, Program], folder: Path, scratch: Path, python: list[str], replays: bool
) -> None:
    """Keeps the cases so far after each program, in case the time on the GPU runs out."""
    made = []
    (scratch / "whole").mkdir(exist_ok=True)
    for name, program in programs.items():
        case = cases.Case(scratch / "whole", name)
        if folder != measured.FOLDER:
            case.log = folder / case.log.name
        for each in cases.attempt(cases_make, program, case, python) or []:
            if replays:
                cases.attempt(replays_add, each, case)
            trace = scratch / f"{each.recording}.sqlite"
            if trace.stem not in [earlier.recording for earlier in made]:
                weir("export", "--timeline-only", case.trace.with_name(trace.name), "-o", trace)
                measured.save_trace(trace, folder)
            made.append(each)
        measured.save(made, folder)


def bounds_text(result: measured.Result | None) -> list[str]:
    if not result:
        return ["", ""]
    miss = "" if result.bounds_hold else ", miss"
    return [f"{result.error:+.1%}", f"{result.low:+.1%} to {result.high:+.1%}{miss}"]


def replayed(case: measured.Case, *kinds: str) -> measured.Result | None:
    """With the first of these kinds of kernel that it was replayed with."""
    return next((measured.judge(case, case.replays[k]) for k in kinds if k in case.replays), None)


def scores_print(groups: dict[str, list[measured.Result]], everything: list[measured.Case]) -> None:
    bounds = "Bounds hold", "Median width", "Mean width", "Those of the speed-up hold"
    cases.heading("", "Cases", "Median error", "Mean", "Worst", *bounds)
    for name, results in groups.items():
        if not results:
            continue
        score = measured.score(results)
        errors = [f"{error:.1%}" for error in (score.median, score.mean, score.worst)]
        widths = [f"{width:.0%}" for width in (score.bounds_width, score.bounds_mean_width)]
        gains = measured.speedups_hold(results, everything)
        held = f"{score.bounds_hold} ({score.bounds_hold / score.cases:.0%})"
        cases.row(
            name, score.cases, *errors, held, *widths, f"{sum(gains)} of {len(gains)}" * bool(gains)
        )


def report(folder: Path, scratch: Path) -> None:
    everything = measured.load(folder)
    simulated = [cases.attempt(measured.simulate, case, scratch, folder) for case in everything]
    results = [each for each in simulated if each]
    replays = [replayed(case, "real", "stand-in") for case in everything]
    engines = ["Simulator", "Its bounds", *["Replay", "Its bounds"] * any(replays)]
    print("On", value(scratch / f"{everything[0].recording}.sqlite", "select name from device"))
    cases.heading("Recording", "Change", "Measured, us a step", *engines)
    for case, *both in zip(everything, simulated, replays, strict=True):
        rounds_us = [round(ns / 1e3) for ns in case.rounds_ns]
        cases.row(
            case.recording,
            " ".join(case.change),
            f"{statistics.median(rounds_us)} ({min(rounds_us)} to {max(rounds_us)})",
            *[*bounds_text(both[0]), *bounds_text(both[1])][: len(engines)],
        )
    unchanged = [case for case in everything if not case.change]
    groups = {
        "simulator, steady rounds": [each for each in results if each.case.is_steady],
        "simulator, scattered rounds": [each for each in results if not each.case.is_steady],
        "simulator, all changes": [each for each in results if each.case.change],
        "replay, all changes": [each for each in replays if each and each.case.change],
    }
    for kind in ("real", "stand-in"):
        found = [replayed(case, kind) for case in unchanged]
        groups[f"replay, unchanged, {kind} kernels"] = [each for each in found if each]
    scores_print(groups, everything)


def main() -> None:
    parser = cases.new_parser(__doc__, [*HELD_OUT, *PROGRAMS])
    parser.set_defaults(cases=list(HELD_OUT))
    parser.add_argument("--remake", action="store_true", help="record and measure again")
    parser.add_argument("--held-out", type=Path, metavar="FOLDER", help="use the other programs")
    parser.add_argument("--no-replay", dest="replay", action="store_false", help="for --held-out")
    options = parser.parse_args()
    folder = options.held_out or measured.FOLDER
    chosen = {name: (HELD_OUT | PROGRAMS)[name] for name in options.cases}
    with cases.folder(options.keep) as scratch:
        if options.remake:
            folder.mkdir(parents=True, exist_ok=True)
            with forks.python(["torch"]) as python:
                # The import must not run beside a measurement.
                run(*python, TORCH_PROGRAMS / "branches.py", "--help")
                programs = chosen if options.held_out else PROGRAMS
                remake(programs, folder, scratch, python, options.held_out and options.replay)
        report(folder, scratch)


if __name__ == "__main__":
    main()
