"""Times the commands on a large trace of plain steps, beside another build of weir.

    python3 tests/bench/large_trace.py [OTHER_WEIR] [--ops N] [--rounds N] [--only COMMAND...]

Prints CPU time and peak memory on one core, the least of some rounds in which the builds take
turns. "Four streams" is a recording with Python stacks. "One stream" is a launch-bound program's
PyTorch profile, which is imported first.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))

from harness import BUILD, WEIR, run
from programs import Program

STEP_KERNELS = 250


def profile_write(path: Path, ops: int) -> None:
    program, noise = Program(), random.Random(1)
    for _ in program.steps(ops // STEP_KERNELS):
        for number in range(STEP_KERNELS):
            program.work(noise.uniform(6, 10))
            program.kernel(f"kernel_{number % 50}", noise.uniform(4, 5) * (1 + number % 3), 64)
        program.sync()
    program.save(path)


def in_child(function, *arguments) -> None:
    """A command's peak memory starts from that of its parent, which must therefore stay small."""
    if not (child := os.fork()):
        function(*arguments)
        os._exit(0)
    assert not os.waitpid(child, 0)[1]


def measured(*command) -> tuple[float, float]:
    """The CPU seconds and the peak MB of a command."""
    with tempfile.TemporaryFile() as log:
        child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=log)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        log.seek(0)
        assert not child.returncode, log.read().decode()
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6


def commands(trace: Path, change: list[str]) -> list[list]:
    return [
        ["report", trace],
        ["advise", trace],
        ["simulate", trace, *change],
        ["compare", trace, trace],
        ["view", trace, "-o", trace.with_suffix(".html")],
    ]


def row_print(label: str, command: list, builds: list[Path], rounds: int) -> None:
    runs = [[measured(build, *command) for build in builds] for _ in range(rounds)]
    least = [tuple(map(min, zip(*build, strict=True))) for build in zip(*runs, strict=True)]
    cells = [f"{cpu_s:6.2f} s {peak_mb:6.0f} MB" for cpu_s, peak_mb in least]
    if len(builds) > 1:
        (cpu_s, peak_mb), (other_s, other_mb) = least
        cells.append(f"{other_s / cpu_s:4.1f} times as fast, in {peak_mb / other_mb:4.0%}")
    print(f"{label:13}{command[0]:9}", "   ".join(cells), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", nargs="?", type=Path)
    parser.add_argument("--ops", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="+")
    parser.add_argument("--no-profile", action="store_true", help="it takes 2 kB an op to write")
    options = parser.parse_args()
    builds = [WEIR, options.other] if options.other else [WEIR]
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    with tempfile.TemporaryDirectory() as folder:
        recording, profile, imported = (Path(folder, n) for n in ["a.sqlite", "b.json", "b.sqlite"])
        run(BUILD / "tests" / "bench-synthetic", options.ops, recording, "--python", timeout=3600)
        rows = [("four streams", each) for each in commands(recording, ["--streams", "1"])]
        if not options.no_profile:
            in_child(profile_write, profile, options.ops)
            run(WEIR, "import", profile, "-o", imported, timeout=3600)
            again = ["import", profile, "-o", Path(folder, "c.sqlite")]
            rows += [("one stream", each) for each in [again, *commands(imported, ["--graph"])]]
        for label, command in rows:
            if not options.only or command[0] in options.only:
                row_print(label, command, builds, options.rounds)


if __name__ == "__main__":
    main()
