"""How many missing waits `weir shake` and `weir races` find in seeded graphs. Needs a GPU.

Each seed gives a program with `weir-workload dag --bug`, and a correct one without.
"""

import sys
from functools import partial
from itertools import product
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))
import cases
from examples import WORKLOAD

KINDS = {"racy": ["--bug"], "correct": []}


def races(case, command):
    case.record("--capture=all --keep-overhead", [*command, "--steps", 2], statuses=(0, 1))
    return case.ask("races", case.trace, "--no-replay")["finding"]


def shake(case, command):
    return case.ask("shake", "--shrink-time", "0s", "--", *command)["finding"]


TOOLS = {"races": races, "shake": shake}


def reports(folder, tool, kind, seed):
    command = [WORKLOAD, "dag", "--devices", 1, "--seed", seed, *KINDS[kind]]
    return TOOLS[tool](cases.Case(folder, f"{tool}-{kind}-{seed}"), command)


def main():
    parser = cases.new_parser(__doc__, list(TOOLS), jobs=8)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--first", type=int, default=1, help="the first seed")
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.seeds)
    cases.print_gpu()
    cases.heading("Tool", "Programs", "Reported", "Seeds judged wrongly", "Seeds with an error")
    with cases.folder(options.keep) as folder:
        for tool, kind in product(options.cases, options.kinds):
            found = dict(cases.each(partial(reports, folder, tool, kind), seeds, options.jobs))
            cases.row(
                f"`{tool}`",
                f"{len(seeds)} {kind}",
                sum(map(bool, found.values())),
                ", ".join(str(seed) for seed in seeds if found[seed] == (kind == "correct")),
                ", ".join(str(seed) for seed in seeds if found[seed] is None),
            )


if __name__ == "__main__":
    main()
