"""What the benchmarks with many cases share: choosing them, running them and printing tables."""

import argparse
import json
import resource
import shlex
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from harness import WEIR, run

TIMEOUT_S = 1800

# Replays that share a GPU wait for each other's time slices, and take many times as long.
REPLAYING = threading.Lock()


def new_parser(description, names=None, jobs=None):
    def known(name):
        if name not in names:
            raise argparse.ArgumentTypeError(f"choose from {', '.join(names)}")
        return name

    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    if names:
        parser.add_argument("cases", nargs="*", type=known, default=names, help=", ".join(names))
    if jobs:
        parser.add_argument("--jobs", type=int, default=jobs, help="cases at the same time")
    parser.add_argument("--keep", type=Path, help="a folder for each case's traces and log")
    return parser


@contextmanager
def folder(keep):
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(keep or scratch)
        path.mkdir(parents=True, exist_ok=True)
        yield path


class Case:
    """Has a trace, and a log of all that its commands print."""

    def __init__(self, folder, name):
        self.name = name
        self.trace = folder / f"{name}.sqlite"
        self.log = folder / f"{name}.log"

    def note(self, text):
        with self.log.open("a") as log:
            print(text, file=log)

    def run(self, *command, statuses=(0,), **options):
        self.note(f"$ {shlex.join(map(str, command))}")
        start = time.monotonic()
        done = run(*command, status=None, timeout=TIMEOUT_S, **options)
        seconds = time.monotonic() - start
        self.note(f"{done.stdout}{done.stderr}status {done.returncode} after {seconds:.1f} s\n")
        if done.returncode not in statuses:
            raise RuntimeError(f"{command} gave status {done.returncode}\n{done.stderr[-1000:]}")
        return done

    def record(self, options, command, **more):
        return self.run(WEIR, "record", "-o", self.trace, *options.split(), "--", *command, **more)

    def ask(self, command, *arguments):
        """weir's answer, with whether it is a finding under "finding"."""
        done = self.run(WEIR, command, "--json", *arguments, statuses=(0, 1, 4))
        return json.loads(done.stdout) | {"finding": done.returncode == 1}


def timed(function, *arguments, **options):
    """Its result, the seconds that it took, and those that its child processes had a CPU."""

    def cpu_s():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    start_s, start_cpu_s = time.perf_counter(), cpu_s()
    result = function(*arguments, **options)
    return result, time.perf_counter() - start_s, cpu_s() - start_cpu_s


def attempt(function, *arguments):
    """Its result, or None after printing why there is none, so that the other cases go on."""
    try:
        return function(*arguments)
    except Exception:
        print(traceback.format_exc(limit=-1), file=sys.stderr, flush=True)
        return None


def each(function, items, jobs):
    """Yields each item with its attempt's result, in order."""
    with ThreadPoolExecutor(jobs) as pool:
        yield from zip(items, pool.map(lambda item: attempt(function, item), items), strict=True)


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*cells):
    print()
    row(*cells)
    print("|---" * len(cells) + "|", flush=True)


def print_gpu():
    names = subprocess.getoutput("nvidia-smi --query-gpu=name --format=csv,noheader")
    print(f"On {names.splitlines()[0]}", flush=True)
