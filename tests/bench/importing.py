"""The speed and memory of `weir import`, beside json.load and HolisticTraceAnalysis.

Repeats the events of a real PyTorch profile, in their own layout, until the file is large enough.
"""

import argparse
import gzip
import math
import os
import re
import subprocess
import sys
import tempfile
import time
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))
from harness import WEIR, value

TIME = r'"ts": ?'
IDS = r'"(?:correlation|External id|id|wait_on_cuda_event_(?:id|record_corr_id))": ?|ProfilerStep#'
NUMBER = re.compile(rf"({TIME}|{IDS})(\d+)")
JSON_LOAD = "import json, sys; json.load(open(sys.argv[1]))"
HTA_LOAD = """
import sys, time
from hta.trace_analysis import TraceAnalysis
start, cpu = time.monotonic(), time.process_time()
TraceAnalysis(trace_files={0: sys.argv[1]}, trace_dir="/")
print(time.monotonic() - start, time.process_time() - cpu)
"""


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float


def profile_repeat(source, target, size_bytes):
    """Later times and new ids make each copy a continuation of the one before."""
    data = source.read_bytes()
    text = (gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data).decode()
    first = text.index("[", text.index('"traceEvents"')) + 1
    last = first + max(match.start() for match in re.finditer(r"\}\s*\]", text[first:])) + 1
    pieces = NUMBER.split(text[first:last])
    keys, numbers = pieces[1::3], [int(number) for number in pieces[2::3]]
    times = [number for key, number in zip(keys, numbers, strict=True) if key.startswith('"ts"')]
    longest = max(Decimal(found) for found in re.findall(r'"dur": ?([\d.]+)', text))
    period = max(max(times) - min(times), int(longest)) + 1000
    strides = [period if key.startswith('"ts"') else 10**7 for key in keys]
    with target.open("w") as out:
        out.write(text[:first])
        for copy in range(math.ceil(size_bytes / (last - first))):
            pieces[2::3] = [str(n + copy * s) for n, s in zip(numbers, strides, strict=True)]
            out.write(("," if copy else "") + "".join(pieces))
        out.write(text[last:])


def measure(*command, statuses=(0,)):
    """Through a small parent, as a child's peak memory starts at its parent's."""
    runner = (
        "import os, sys; pid = os.spawnvp(os.P_NOWAIT, sys.argv[1], sys.argv[1:]);"
        "_, status, use = os.wait4(pid, 0); print(use.ru_utime + use.ru_stime, use.ru_maxrss);"
        "sys.exit(os.waitstatus_to_exitcode(status))"
    )
    start = time.monotonic()
    done = subprocess.run(
        [sys.executable, "-c", runner, *map(os.fspath, command)], capture_output=True, text=True
    )
    if done.returncode not in statuses:
        sys.exit(done.stderr)
    *lines, last = done.stdout.splitlines()
    cpu_s, peak_kb = map(float, last.split())
    return Cost(time.monotonic() - start, cpu_s, peak_kb * 1024 / 1e6), lines


def show(title, cost, base):
    print(
        f"{title:24} {cost.wall_s:6.2f} s, CPU {cost.cpu_s:6.2f} s, {cost.peak_mb:5.0f} MB;"
        f" {cost.wall_s / base.wall_s:4.1f} times as long, in CPU {cost.cpu_s / base.cpu_s:4.1f}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("profile", type=Path)
    parser.add_argument("--megabytes", type=int, default=500)
    parser.add_argument("--hta", metavar="PYTHON", help="one that has HolisticTraceAnalysis")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        small, large, trace = (Path(scratch, name) for name in ("a.json", "b.json", "t.weir"))
        profile_repeat(options.profile, small, options.megabytes * 10**5)
        profile_repeat(options.profile, large, options.megabytes * 10**6)
        tenth, whole = (
            min(measure(WEIR, "import", path, "-o", trace)[0] for _ in range(3))
            for path in (small, large)
        )
        print(
            f"{large.stat().st_size / 1e6:.0f} MB, {value(trace, 'select count(*) from op')} ops,"
            f" {value(trace, 'select count(*) from call')} calls"
        )
        show("weir, against a tenth", whole, tenth)
        show("json.load, against weir", measure(sys.executable, "-c", JSON_LOAD, large)[0], whole)
        if options.hta:
            cost, lines = measure(options.hta, "-c", HTA_LOAD, large)
            wall_s, cpu_s = map(float, lines[-1].split())
            show("HTA, against weir", Cost(wall_s, cpu_s, cost.peak_mb), whole)


if __name__ == "__main__":
    main()
