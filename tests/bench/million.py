"""Records a million ops: how many are lost, the program's extra memory, and the bytes an op.

Needs a GPU.
"""

import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))
from harness import anomalies, run, value, weir
from scenes import SCENES

STEPS = 333_334  # of three kernels and one range


def peak_mb(done):
    return int(done.stdout.split()[1]) * 1024 / 1e6


def main():
    with tempfile.TemporaryDirectory() as scratch:
        trace = Path(scratch, "million.sqlite")
        plain = run(SCENES, "memory", STEPS)
        start = time.monotonic()
        recorded = weir("record", "-o", trace, "--", SCENES, "memory", STEPS)
        print(f"{value(trace, 'select name from device')}: {time.monotonic() - start:.1f} s in all")
        ops = value(trace, "select count(*) from op where call_id is not null")
        print(f"ops: {ops} of {3 * STEPS}; anomalies: {anomalies(trace)}")
        print(f"extra memory in the program: {peak_mb(recorded) - peak_mb(plain):.1f} MB")
        print(f"on disk: {trace.stat().st_size / ops:.1f} bytes an op")


if __name__ == "__main__":
    main()
