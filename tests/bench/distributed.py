"""Checks weir on the jobs of tests/programs/distributed.py: real NCCL ranks that share one GPU.

`matching` records each job, and counts the collectives that have exactly their true ops.
`captures` verifies one rank and looks for its races. `changes` predicts a delay on one rank and
then injects it live, and replays --network and --balance. `pipeline` replays changes to a job
whose sends are buffered. The status is 1 if a target is missed.
With --keep, the spools of `matching` are left in nccl-spools.tar.xz.
"""

import re
import sys
import tarfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))
import cases
import forks
from harness import ROOT, WEIR, anomalies, rows, value
from jobs import nccl_ops_count

PROGRAM = ROOT / "tests" / "programs" / "distributed.py"
MATCHED = "ddp", "fsdp", "grid", "pipeline", "experts"
CAPTURED = "ddp", "fsdp", "manual", "unawaited", "exposed"
LEAST_CHECKED, DELAY_TOLERANCE, REPLAY_TOLERANCE, BASELINE_TOLERANCE = 0.9, 0.05, 0.1, 0.06
DELAYS = "range:forward&rank:1=20ms", "range:forward&rank:1=50ms"
cases.TIMEOUT_S = 120  # ranks that hang must not take the other cases' time


def marked(text, right):
    return text if right else f"**{text}**"


def matching(options, folder, python):
    def check(name):
        case = cases.Case(folder, name)
        case.record(f"--no-stacks --spool {folder / name}.spools", [*python, PROGRAM, name, 4])
        right, ops = nccl_ops_count(case.trace)
        covering = value(
            case.trace,
            """select count(*) from annotation
                where name like 'ncclCommInit%' and end_ns > (select max(start_ns) from step)""",
        )
        case.ask("report", case.trace)
        return right, ops, covering, anomalies(case.trace).get("guessed_group", 0)

    cases.heading("Job", "NCCL ops", "Joined rightly", "Guessed", "Open set-up ranges")
    passed = True
    for name, found in cases.each(check, MATCHED, options.jobs):
        right, ops, covering, guessed = found or (0, 0, 0, 0)
        cases.row(name, ops, marked(right, right == ops > 0), guessed, covering)
        passed &= right == ops > 0 and not covering and not guessed
    with tarfile.open(folder / "nccl-spools.tar.xz", "w:xz", preset=1) as archive:
        for spools in sorted(folder.glob("*.spools")):
            archive.add(spools, spools.stem)
    return passed


def verification(case, rank):
    with cases.REPLAYING:
        answer = case.ask("replay", case.trace, "--rank", rank, "--verify", "--rounds", 1)
    found = answer["verification"]
    share = found["checked_bytes"] / max(found["written_bytes"], 1)
    text = f"{share:.1%} of {found['written_bytes'] / 1e6:.4g} MB"
    text += f", {found['received_bytes'] / 1e6:.3g} MB received, {found['differing_bytes']} B wrong"
    return text, case.name.startswith("unawaited") or (found["passed"] and share >= LEAST_CHECKED)


def races(case, rank):
    answer = case.ask("races", case.trace)
    certain, possible = answer["races"], answer["possible"]
    text = f"{len(certain)}, and {len(possible)} possible"
    if case.name.startswith("unawaited"):
        return text, any(race["first"]["name"].startswith("nccl") for race in certain)
    return text, not certain and not possible


def own_stream(case, rank):
    answer = case.ask("simulate", case.trace, "--own-stream", "comm")
    moves = not any("changes nothing" in warning for warning in answer["warnings"])
    text = f"{answer['step_speedup']:.2f}" if moves else "nothing moves"
    return text, moves or not case.name.startswith("exposed")


def captures(options, folder, python):
    def check(name):
        case = cases.Case(folder, f"{name}.captured")
        case.record("--capture", [*python, PROGRAM, name, 14])
        rank = value(case.trace, "select distinct rank from op join deed on op_id = op.id")
        kinds = dict(rows(case.trace, "select kind, count(*) from deed group by 1"))
        saved = f"{kinds.get('collective', 0)}, and {kinds.get('opaque', 0)} opaque"
        return [
            (saved, "collective" in kinds and "opaque" not in kinds),
            *(
                cases.attempt(part, case, rank) or ("ERROR", False)
                for part in (verification, races, own_stream)
            ),
        ]

    cases.heading("Job", "Collectives saved", "Bytes checked", "Races", "`--own-stream comm`")
    passed = True
    for name, cells in cases.each(check, CAPTURED, options.jobs):
        cells = cells or [("ERROR", False)] * 4
        cases.row(name, *(marked(*cell) for cell in cells))
        passed &= all(right for _, right in cells)
    return passed


def own_step_ns(done):
    return 1e6 * float(re.search(r"step: (\S+) ms", done.stdout)[1])


def delay(case, program, change):
    predicted_ns = case.ask("simulate", case.trace, "--delay", change)["changed"]["step_ns"]
    live_ns = own_step_ns(case.run(WEIR, "run", "--delay", change, "--", *program))
    error = predicted_ns / live_ns - 1
    right = abs(error) <= DELAY_TOLERANCE
    cells = f"{predicted_ns / 1e6:.2f} ms", f"{live_ns / 1e6:.2f} ms, live"
    cases.row(f"`--delay '{change}'`", *cells, marked(f"{error:+.1%}", right))
    return right


def replayed(case, *change):
    simulated, measured = (
        case.ask(*engine, case.trace, *change)["step_speedup"]
        for engine in (["simulate"], ["replay", "--rounds", 2])
    )
    right = abs(simulated / measured - 1) <= REPLAY_TOLERANCE
    difference = marked(f"{simulated / measured - 1:+.1%}", right)
    cases.row(f"`{' '.join(change)}`", f"{simulated:.2f}", f"{measured:.2f}, replayed", difference)
    return right


def baseline(case):
    answer = case.ask("replay", "--rounds", 2, case.trace)
    recorded_ns, replayed_ns = (answer[run]["step_ns"] for run in ("recorded", "baseline"))
    error = replayed_ns / recorded_ns - 1
    right = abs(error) <= BASELINE_TOLERANCE
    cells = f"{recorded_ns / 1e6:.2f} ms, recorded", f"{replayed_ns / 1e6:.2f} ms, replayed"
    cases.row("none", *cells, marked(f"{error:+.1%}", right))
    return right


def changes(options, folder, python):
    case, program = cases.Case(folder, "ddp.changed"), [*python, PROGRAM, "ddp", 30]
    case.record("--no-stacks --skip 10 --steps 15", program)
    cases.heading("Change to DDP", "Simulated", "Measured", "Error")
    results = [cases.attempt(baseline, case)]
    results += [cases.attempt(delay, case, program, change) for change in DELAYS]
    for change in ["--network", "0.5"], ["--network", "2"], ["--balance"]:
        results.append(cases.attempt(replayed, case, *change))
    return all(results)


def pipeline(options, folder, python):
    case = cases.Case(folder, "pipeline.replayed")
    case.record("--no-stacks --skip 6 --steps 10", [*python, PROGRAM, "pipeline", 18])
    cases.heading("Change to the pipeline", "Simulated", "Measured", "Error")
    changes = [["--delay", f"range:step&rank:{rank}=20ms"] for rank in (0, 3)]
    results = [cases.attempt(baseline, case)]
    results += [cases.attempt(replayed, case, *each) for each in [*changes, ["--network", "2"]]]
    return all(results)


def main():
    parts = {part.__name__: part for part in (matching, captures, changes, pipeline)}
    options = cases.new_parser(__doc__, list(parts), jobs=3).parse_args()
    cases.print_gpu()
    preloaded = "torch", "torch._dynamo", "torch.distributed.fsdp"
    with cases.folder(options.keep) as folder, forks.python(preloaded) as python:
        passed = [cases.attempt(parts[name], options, folder, python) for name in options.cases]
    return not all(passed)


if __name__ == "__main__":
    sys.exit(main())
