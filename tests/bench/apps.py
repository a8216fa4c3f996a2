"""Runs weir with no flags on the programs of tests/programs/apps, which have no NVTX. Needs a GPU.

`checks` runs them side by side. Each gets `weir advise`, and then a capture that must verify and
have no race. The status is 1 if any of that fails. `pace` and `baselines` run one at a time, and
compare the program's own clock with the step of an unchanged simulation, and of unchanged replays.
`replay` times the first replay of a ResNet's capture. `advice` follows what `weir advise`
says first, in the programs that have an option for that, and sets the real gain beside its bounds.
"""

import json
import os
import re
import statistics
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))
import cases
import forks
from harness import ROOT, WEIR

FOLDER = ROOT / "tests" / "programs" / "apps"
APPS = {path.stem: [path] for path in sorted(FOLDER.glob("*.py"))}
APPS["generate_static"] = [*APPS["generate"], "--static"]
del APPS["clock"], APPS["graphs"], APPS["inference"], APPS["models"]
PRELOADED = "torch._dynamo", "torchvision", "timm", "lightning", "transformers.trainer"
PRELOADED += "transformers.models.llama.modeling_llama", "torch._inductor.compile_fx"

# JAX takes three quarters of the GPU, so it runs beside nothing else unless it is held back.
SHARING = {"XLA_PYTHON_CLIENT_MEM_FRACTION": ".15"}
# For each kind of advice that a program can follow, the option that does so.
FOLLOWED = {
    "classifier": {"load_ahead": "--workers=8"},
    "timm_train": {"pin": "--pin", "graph": "--graph"},
    "solver": {"drop_sync": "--no-wait", "graph": "--graph"},
    "compiled": {"drop_sync": "--no-wait", "graph": "--graph"},
    "lightning_train": {"graph": "--graph"},
}
LEAST_CHECKED = 0.9
STEP_TOLERANCE = 0.05


def command(name, python):
    return [*([sys.executable] if name in ("flax_train", "solver") else python), *APPS[name]]


def own_clock(done):
    """The median step that the program printed and its quartiles, in ns."""
    pattern = r"step: (\S+) ms \(quartiles (\S+) and (\S+)\)"
    return [1e6 * float(ms) for ms in re.search(pattern, done.stdout + done.stderr).groups()]


def milliseconds(time_ns):
    return f"{time_ns / 1e6:.3g} ms"


def ideas_count(case, program):
    trace = case.trace.with_suffix(".steady.sqlite")
    done = case.run(WEIR, "advise", "--json", "-o", trace, "--", *program, env=SHARING)
    ideas = json.loads(done.stdout)["advice"]
    return f"{len(ideas)} changes", True


def steps(case, program):
    own_ns, low_ns, high_ns = own_clock(case.record("--capture", program, env=SHARING))
    step_ns = case.ask("simulate", case.trace, "--keep-overhead")["recorded"]["step_p50_ns"]
    right = abs(step_ns / own_ns - 1) <= STEP_TOLERANCE or low_ns <= step_ns <= high_ns
    return f"{step_ns / own_ns - 1:+.1%}", right


def verification(case, program):
    answer = case.ask("replay", case.trace, "--verify", "--rounds", 1)["verification"]
    share = answer["checked_bytes"] / max(answer["written_bytes"], 1)
    text = f"{share:.1%} of {answer['written_bytes'] / 1e6:.4g} MB"
    return text, answer["passed"] and share >= LEAST_CHECKED


def races(case, program):
    answer = case.ask("races", case.trace)
    return f"{len(answer['races'])}, and {len(answer['possible'])} possible", not answer["finding"]


def checks(options, folder, python):
    def check(name):
        case, program = cases.Case(folder, name), command(name, python)
        return [cases.attempt(part, case, program) or ("ERROR", False) for part in parts]

    parts = ideas_count, steps, verification, races
    found = dict(cases.each(check, options.cases, options.jobs))
    cases.heading("Program", "`advise`", "Step, against its clock", "Bytes checked", "Races")
    for name, cells in found.items():
        cases.row(f"`{name}`", *(text if right else f"**{text}**" for text, right in cells))
    return all(right for cells in found.values() for _, right in cells)


def pace_round(case, program):
    case.run(WEIR, "report", "-o", case.trace, "--", *program)
    own = own_clock(case.run(*program))
    simulated = case.ask("simulate", case.trace)
    return *own, *(simulated[run]["step_p50_ns"] for run in ("recorded", "baseline"))


def baselines_round(case, program):
    own = own_clock(case.run(*program))
    case.record("--capture", program)
    engines = [], ["--stand-in", "-o", case.trace.with_suffix(".replay.sqlite")]
    replays = [case.ask("replay", case.trace, *words) for words in engines]
    return *own, *(answer["baseline"]["step_p50_ns"] for answer in replays)


def times_compare(one_round, case, program, rounds):
    columns = zip(*(one_round(case, program) for _ in range(rounds)), strict=True)
    own_ns, *others_ns = map(statistics.median, columns)
    low, high, *errors = (f"{time_ns / own_ns - 1:+.1%}" for time_ns in others_ns)
    return milliseconds(own_ns), f"{low}, {high}", *errors


def times_table(one_round, columns, options, folder, python):
    cases.heading("Program", "Unrecorded step", "Its quartiles", *columns)
    failed = False
    for name in options.cases:
        case, program = cases.Case(folder, f"{name}.{one_round.__name__}"), command(name, python)
        cells = cases.attempt(times_compare, one_round, case, program, options.rounds)
        cases.row(f"`{name}`", *(cells or ["ERROR"] * 4))
        failed |= not cells
    return not failed


def pace(*context):
    return times_table(pace_round, ["Recorded", "Simulated"], *context)


def baselines(*context):
    return times_table(baselines_round, ["Real kernels", "Stand-ins"], *context)


def replay(options, folder, python):
    case = cases.Case(folder, "resnet")
    case.record("--capture", command("timm_train", python))
    done, seconds, _ = cases.timed(case.ask, "replay", case.trace, "--verify", "--verbose")
    written = done["verification"]["written_bytes"]
    print(f"\n`timm_train` writes {written / 1e9:.2f} GB, which is verified in {seconds:.1f} s")
    return done["verification"]["passed"]


def advice_follow(case, program, rounds):
    done = case.run(WEIR, "advise", "--json", "-o", case.trace, "--", *program)
    first = json.loads(done.stdout)["advice"][0]
    if first["kind"] not in FOLLOWED[case.name]:
        return [first["kind"], "", "**no such option**", ""], False
    forms = program, [*program, FOLLOWED[case.name][first["kind"]]]
    steps_ns = [[own_clock(case.run(*form))[0] for form in forms] for _ in range(rounds)]
    gain = statistics.median(before / after for before, after in steps_ns)
    value, low, high = (first[f"step_speedup{which}"] for which in ("", "_low", "_high"))
    cells = first["kind"], f"{value:.2f} ({low:.2f} to {high:.2f})", f"{gain:.2f}"
    return [*cells, "yes" if low <= gain <= high else "**no**"], low <= gain <= high


def advice(options, folder, python):
    cases.heading("Program", "First advice", "Predicted speed-up", "Real", "Inside")
    right = []
    for name in (name for name in FOLLOWED if name in options.cases):
        case, program = cases.Case(folder, name), command(name, python)
        cells, inside = cases.attempt(advice_follow, case, program, options.rounds) or (
            ["ERROR"],
            0,
        )
        cases.row(f"`{name}`", *cells)
        right.append(inside)
    print(f"\nThe real gain is inside the bounds for {sum(right)} of {len(right)}")
    return all(right)


def main():
    parser = cases.new_parser(__doc__, list(APPS), jobs=10)
    named = {part.__name__: part for part in (checks, pace, baselines, replay, advice)}
    parser.add_argument("--only", choices=named, action="append")
    parser.add_argument("--rounds", type=int, default=3, help="of each program that is timed")
    options = parser.parse_args()
    parts = [named[name] for name in options.only or named]
    cases.print_gpu()
    with cases.folder(options.keep) as folder:
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder / "jax")
        with forks.python(PRELOADED) as python:
            passed = [part(options, folder, python) for part in parts]
    return not all(passed)


if __name__ == "__main__":
    sys.exit(main())
