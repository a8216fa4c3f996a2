"""Times `weir advise` on 100,000 ops. The target is under 2 seconds.

The program gives advise something of every kind to try.
"""

import statistics
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))

import programs
from cases import timed
from harness import value, weir, weir_json

ROUNDS = 5
TARGET_S = 2


def write_profile(path):
    program = programs.Program()
    for _ in program.steps(400):
        program.pageable_upload(1 << 20, 120)
        for number in range(100):
            program.work(10)
            program.kernel(f"small_{number % 20}", 4, blocks=32)
        for _ in range(8):
            with program.range("branch"):
                for _ in range(15):
                    program.kernel("softmax", 25, blocks=8)
        with program.range("log"):
            program.sync()
        for number in range(29):
            program.kernel("gemm", 60, blocks=2000, stream=13 + number % 10)
        program.sync()
    return program.save(path)


def main():
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder) / "trace.sqlite"
        weir("import", write_profile(Path(folder) / "profile.json"), "-o", trace)
        ops = value(trace, "select count(*) from op")
        results, walls, cpus = zip(
            *(timed(weir_json, "advise", trace) for _ in range(ROUNDS)), strict=True
        )
    result, wall = results[0], statistics.median(walls)
    print(f"{ops} ops, {len(result['advice'])} changes advised and {len(result['tried'])} not")
    print(f"median of {ROUNDS}: {wall:.2f} s, and {statistics.median(cpus):.2f} s of CPU time")
    return 0 if wall < TARGET_S else 1


if __name__ == "__main__":
    sys.exit(main())
