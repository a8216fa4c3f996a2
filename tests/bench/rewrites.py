"""weir's answers beside the programs that were really rewritten. Needs a GPU and PyTorch.

Each program is captured once. Its rewritten forms run unrecorded, in processes that take turns, and
the median of their rounds is the truth. "live" is the unchanged program under `record --delay`.
"""

import statistics
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))
import cases
import forks
import turns
from harness import TORCH_PROGRAMS, WEIR, rows

SIDE_STREAMS = 8
MERGES = (1, 2, 3, 4)
DELAYS_US = (100, 1000, 3000)
CHANGES = ("merge", "delay", "graph")
ENGINES = {"real": ["--replay"], "stand-in": ["--replay", "--stand-in"], "simulator": []}
WARMUP = 10


@dataclass
class Program:
    arguments: str
    steps: int  # in a round
    delayed: str  # a range
    recorded_steps: int = 10
    other_streams: int | None = 0  # that --streams counts; None if it has no side streams
    chained: bool = False  # neighbours share a stream, and not every Nth

    def script(self, side_streams=SIDE_STREAMS):
        more = self.other_streams
        streams = [] if more is None else ["--streams", side_streams + more]
        return [*self.arguments.split(), "--warmup", WARMUP, *streams]


PROGRAMS = {
    "narrow": Program("branches --kind narrow", 40, "branch"),
    "wide": Program("branches --kind wide", 8, "branch", recorded_steps=6),
    "bandwidth": Program("branches --kind bandwidth", 20, "branch"),
    "copy": Program("branches --kind copy", 8, "branch", recorded_steps=6),
    "train": Program("train --fused", 8, "backward", other_streams=1, chained=True),
    "decode": Program("decode", 30, "head", recorded_steps=20, other_streams=None),
}


@dataclass
class Setting:
    name: str
    kind: str
    change: list  # for weir
    rewritten: list  # for Python


def merges(program, streams, count):
    groups = defaultdict(list)
    for index, stream in enumerate(streams):
        groups[index * count // len(streams) if program.chained else index % count].append(stream)
    return [f"--merge={','.join(map(str, each))}" for each in groups.values() if len(each) > 1]


def settings(program, trace, counts):
    def paced(*more, **streams):
        return [turns.PACED, *program.script(**streams), "--steps", program.steps, *more]

    yield Setting("unchanged", "unchanged", [], paced())
    if program.other_streams is not None:
        query = """select op.stream from op join stream on stream.id = op.stream
            where stream.kind != 'legacy' group by 1 order by min(call_id)"""
        streams = [stream for (stream,) in rows(trace, query)]
        assert len(streams) == SIDE_STREAMS, streams
        for count in counts:
            change = merges(program, streams, count)
            yield Setting(f"{count} of 8 streams", "merge", change, paced(side_streams=count))
    for us in DELAYS_US:
        rewritten = [Path(__file__).with_name("delayed.py"), program.delayed, us * 1000, *paced()]
        change = [f"--delay=range:{program.delayed}={us}us"]
        yield Setting(f"{us} us before `{program.delayed}`", "delay", change, rewritten)
    yield Setting("graph", "graph", ["--graph"], paced("--graph"))


def answers(case, engine, chosen, options):
    """Steps' times by setting. Starting a replay is slow, so all delays share one sweep."""
    flags = ENGINES[engine] + ["--rounds", options.replay_rounds] * bool(ENGINES[engine])
    times = {}
    delays = [each for each in chosen if each.kind == "delay"]
    if delays:
        selector = delays[0].change[0].rpartition("=")[0]
        change = f"{selector}={','.join(f'{us}us' for us in DELAYS_US)}"
        if answer := cases.attempt(case.ask, "sweep", case.trace, change, *flags):
            assert answer.get("kernels", engine) == engine
            for setting, result in zip(chosen[:1] + delays, answer["settings"], strict=True):
                times[setting.name] = result["changed"]["step_ns"]
    command = ["replay", case.trace, *flags[1:]] if flags else ["simulate", case.trace]
    for setting in chosen:
        if setting.name not in times and setting.kind != "delay":
            if answer := cases.attempt(case.ask, *command, *setting.change):
                assert answer.get("kernels", engine) == engine
                times[setting.name] = answer["changed"]["step_ns"]
    return times


def measure(case, python, options, errors):
    program = PROGRAMS[case.name]
    name, *arguments = program.script()
    steps = program.recorded_steps + 2
    case.record(
        f"--capture --skip {WARMUP} --steps {steps}",
        [*python, TORCH_PROGRAMS / f"{name}.py", *arguments, "--steps", steps + 1],
    )
    kinds = ["unchanged", *options.changes]
    chosen = [each for each in settings(program, case.trace, options.merges) if each.kind in kinds]
    commands = {(each.name, "truth"): [*python, *each.rewritten] for each in chosen}
    for each in chosen:
        if each.kind == "delay" and options.live:
            record = [WEIR, "record", "--wait", "--keep-overhead", "-o", f"{case.trace}.unused"]
            commands[each.name, "live"] = [*record, *each.change, "--", *python]
            commands[each.name, "live"] += chosen[0].rewritten
    times = turns.take(commands, options.rounds)
    case.note(times)
    results = {engine: answers(case, engine, chosen, options) for engine in options.engines}
    results["live"] = {s: statistics.median(t) for (s, kind), t in times.items() if kind == "live"}
    for setting in chosen:
        if not (rounds := times.get((setting.name, "truth"))):
            cases.row(case.name, setting.name, "ERROR")
            continue
        truth_ns = statistics.median(rounds)
        cells = [f"{truth_ns / 1e3:.0f} ({min(rounds) / 1e3:.0f} to {max(rounds) / 1e3:.0f})"]
        for engine, result in results.items():
            if setting.name in result:
                errors[setting.kind][engine].append(result[setting.name] / truth_ns - 1)
                cells.append(f"{errors[setting.kind][engine][-1]:+.1%}")
            else:
                cells.append("" if engine == "live" else "ERROR")
        cases.row(case.name, setting.name, *cells)
    if "real" in options.engines:
        answer = case.ask("replay", case.trace, "--verify", "--rounds", 1)
        cases.row(case.name, "verified", "yes" if answer["verification"]["passed"] else "NO")


def summary(errors):
    sizes = [abs(error) for error in errors]
    return f"{statistics.mean(sizes):.1%}, {max(sizes):.1%} of {len(sizes)}" if sizes else ""


def main():
    parser = cases.new_parser(__doc__, list(PROGRAMS))
    parser.add_argument("--changes", nargs="*", choices=CHANGES, default=CHANGES)
    parser.add_argument("--merges", nargs="+", type=int, choices=MERGES, default=MERGES)
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=list(ENGINES))
    parser.add_argument("--no-live", dest="live", action="store_false")
    parser.add_argument("--rounds", type=int, default=7, help="of the rewritten programs")
    parser.add_argument("--replay-rounds", type=int, default=3)
    options = parser.parse_args()
    columns = [*options.engines, "live"]
    errors = defaultdict(lambda: defaultdict(list))
    cases.print_gpu()
    cases.heading("Program", "Change", "Rewritten, us a step", *columns)
    with cases.folder(options.keep) as folder, forks.python() as python:
        for name in options.cases:
            cases.attempt(measure, cases.Case(folder, name), python, options, errors)
    cases.heading("Mean and worst error", *columns)
    for kind, by_engine in errors.items():
        cases.row(kind, *(summary(by_engine[engine]) for engine in columns))
    changed = [errors[kind] for kind in options.changes]
    cases.row("all changes", *(summary([e for c in changed for e in c[name]]) for name in columns))


if __name__ == "__main__":
    main()
