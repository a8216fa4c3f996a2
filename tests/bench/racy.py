"""Which tools find the race in each racy program, and which report its repaired twin. Needs a GPU.

The tools are a plain run, `weir races`, PyTorch's stream sanitizer and `weir shake`. The command
that shake prints fails if one run under its delays does, so it is run once and its delays --repeats
times.
"""

import shlex
import sys
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))
import cases
import examples
import forks
from harness import WEIR


def is_python(command):
    return any(str(word).endswith(".py") for word in command)


def races(case, command, options):
    case.record("--capture --keep-overhead", command, statuses=(0, 1))
    answer = case.ask("races", case.trace, "--no-replay")
    if options.replay and (answer["races"] or answer["possible"]):
        with cases.REPLAYING:
            answer = case.ask("races", case.trace)
    replays = {race["replay"]["result"] for race in answer["races"] + answer["possible"]}
    if answer["finding"]:
        return "race, and replay shows it" if "changed" in replays else "race"
    return "possible race" if answer["possible"] else "nothing"


def plain(case, command, _):
    return "wrong" if case.run(*command, statuses=(0, 1)).returncode else "right"


def sanitizer(case, command, _):
    if not is_python(command):
        return "does not apply"
    done = case.run(*command, env={"TORCH_CUDA_SANITIZER": 1}, statuses=(0, 1))
    if "CSAN detected a possible data race" in done.stderr:
        return "race"
    assert "Traceback" not in done.stderr, done.stderr
    return "nothing"


def fails(case, command, answer):
    delays = " ".join(f"--delay {delay['delay']}" for delay in answer["delays"])
    queues = {"CUDA_DEVICE_MAX_CONNECTIONS": answer["queues"]}
    done = case.record(f"--keep-overhead {delays}", command, env=queues, statuses=(0, 1))
    if answer["symptom"]["kind"] == "output":
        return answer["symptom"]["expected"] not in done.stdout.splitlines()
    return done.returncode != answer["symptom"]["expected_status"]


def shake(case, command, options):
    limit = [] if options.shrink_time is None else ["--shrink-time", options.shrink_time]
    answer = case.ask("shake", *limit, "--", *command)
    if answer["verdict"] != "exposed":
        return answer["verdict"]
    found = f"exposed in run {answer['shaken']['runs']}, delays: {len(answer['delays'])}"
    if not options.repeats:
        return found
    again = case.run(WEIR, *shlex.split(answer["command"])[1:], statuses=(0, 1)).returncode
    failures = sum(fails(case, command, answer) for _ in range(options.repeats))
    return f"{found}; repeats {failures} of {options.repeats}{'' if again else '; COMMAND PASSES'}"


TOOLS = {"plain": plain, "races": races, "sanitizer": sanitizer, "shake": shake}
KINDS = {
    "racy": examples.RACY | examples.REPORTED,
    "correct": examples.TWINS | examples.REPORTED_TWINS,
}


def measure(options, folder, python, program):
    name, kind = program
    case = cases.Case(folder, f"{name}-{kind}")
    command = KINDS[kind][name]
    command = [*python, *command] if is_python(command) else command
    return [cases.attempt(TOOLS[tool], case, command, options) or "ERROR" for tool in options.tools]


def main():
    parser = cases.new_parser(__doc__, list(KINDS["correct"]), jobs=4)
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=list(TOOLS))
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--repeats", type=int, default=20, help="runs under the delays found")
    parser.add_argument("--shrink-time", help="for shake; 0s stops it at its verdict")
    parser.add_argument("--no-replay", dest="replay", action="store_false", help="for races")
    options = parser.parse_args()
    programs = [(n, kind) for kind in options.kinds for n in options.cases if n in KINDS[kind]]
    cases.print_gpu()
    cases.heading("Program", "Is", *options.tools)
    with cases.folder(options.keep) as folder, forks.python() as python:
        work = partial(measure, options, folder, python)
        for (name, kind), cells in cases.each(work, programs, options.jobs):
            cases.row(f"`{name}`", kind, *cells)


if __name__ == "__main__":
    main()
