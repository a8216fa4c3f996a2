"""launches.py TRACE LOG OUT.gz: writes a recording's launches for tests/data/apps/.

LOG is the output of one of tests/programs/apps/. tests/support/recorded_app.h gives the format.
"""

import gzip
import re
import sqlite3
import sys
from pathlib import Path

TICK_NS = 10_000
COPY_KINDS = {"HtoD": "U", "DtoH": "D"}
CALLS = """
    select call.tid, call.role, call.start_ns, call.duration_ns, count(op.id), op.kind,
           op.direction, min(op.name), coalesce(op.grid_x * op.grid_y * op.grid_z, 0)
    from call left join op on op.call_id = call.id
    group by call.id
    having count(op.id) or call.role in ('event_sync', 'stream_sync', 'device_sync')
    order by call.start_ns, call.id
"""


def main(trace: str, log: str, out: str) -> None:
    db = sqlite3.connect(f"file:{trace}?mode=ro", uri=True)
    threads = db.execute("select tid, tid = pid, name from thread").fetchall()
    numbers = {tid: number for number, (tid, _, _) in enumerate(threads)}
    names: dict[str, int] = {}
    launches, times, latest = [], [], 0
    for tid, role, start_ns, duration_ns, ops, kind, direction, name, blocks in db.execute(CALLS):
        if not ops:
            letter = "W"
        elif role == "graph_launch":
            letter, blocks = "G", ops
        else:
            letter = "K" if kind == "kernel" else COPY_KINDS.get(direction, "C")
        index = names.setdefault(name or "", len(names))
        launches.append(f"{numbers[tid]} {letter} {index} {blocks}")
        blocked = 0 if letter in "KG" else duration_ns // TICK_NS
        times.append(f"{start_ns // TICK_NS - latest}{f' {blocked}' if blocked else ''}")
        latest = start_ns // TICK_NS
    (own_times,) = re.findall(r"^each: (.*)", Path(log).read_text(), re.M)
    lines = [
        own_times,
        f"{len(threads)} {len(names)} {len(launches)}",
        *(f"{is_main} {name}" for _, is_main, name in threads),
        *names,
        *launches,
        *times,
    ]
    Path(out).write_bytes(gzip.compress("".join(f"{line}\n" for line in lines).encode(), mtime=0))


if __name__ == "__main__":
    main(*sys.argv[1:])
