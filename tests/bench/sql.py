"""Times usual queries on a large trace: python3 tests/bench/sql.py [OPS]"""

import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))

from cases import timed
from harness import value, weir
from samples import synthetic

TOTAL = "select count(*), sum(o.duration_ns) from"


def queries(trace):
    op, step = (value(trace, f"select max(id) / 2 from stored_{name}") for name in ["op", "step"])
    at_ns = value(trace, "select start_ns from op where id = ?", op)
    window = f"start_ns between {at_ns} and {at_ns + 10_000_000}"
    return {
        "a window of 10 ms": f"{TOTAL} op o where {window}",
        "that window on one stream": f"{TOTAL} op o where stream = 13 and {window}",
        "one step": f"{TOTAL} op o where step = {step}",
        "one op's edges": f"select * from edge where src = {op} or dst = {op}",
        "one name in a hundred": f"{TOTAL} op o where name = (select name from op where id = 5)",
        "the same by a pattern": f"{TOTAL} op o where name glob '*kernel_5<*'",
        "the ops of a range in each step": f"{TOTAL} annotation a, annotation_op l, op o"
        " where a.name = 'input' and l.annotation_id = a.id and o.id = l.op_id",
        "one stream in four": f"{TOTAL} op o where stream = 13",
        "totals by stream": "select stream, count(*), sum(end_ns - start_ns) from op group by 1",
        "totals by name": "select name, count(*), sum(end_ns - start_ns) from op group by 1",
        **{name: name for name in ["kernels", "streams", "copies", "calls", "steps"]},
    }


def main(ops=10_000_000):
    with tempfile.TemporaryDirectory() as folder:
        trace = synthetic(Path(folder, "t.sqlite"), ops)
        print(f"{trace.stat().st_size / ops:.0f} bytes an op")
        for label, query in queries(trace).items():
            _, wall_s, cpu_s = timed(weir, "sql", trace, query, timeout=300)
            print(f"{label:32} {wall_s:7.3f} s {cpu_s:7.3f} s of CPU", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
