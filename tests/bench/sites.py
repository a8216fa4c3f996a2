"""How much of real programs' launches and host time has a source line.

Records the steady state of each program of tests/programs/apps that is named. Needs a GPU.
"""

import argparse
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "support"))
import cases
from harness import ROOT, rows, weir, weir_json

APPS = ROOT / "tests" / "programs" / "apps"
LAUNCHES = """select count(*), sum(id in (select call_id from site where user))
    from call where role in ('launch', 'graph_launch')"""


def measure(name, trace):
    program = [sys.executable, APPS / f"{name}.py"]
    weir("record", "--window", "steady", "-o", trace, "--", *program)
    [(launches, with_line)] = rows(trace, LAUNCHES)
    sites = weir_json("report", trace).get("sites", [])
    host_ns = sum(site["host_ns"] for site in sites)
    known_ns = sum(site["host_ns"] for site in sites if site["function"])
    print(
        f"{name}: {with_line} of {launches} launches have a line of the user's;"
        f" {100 * known_ns / max(host_ns, 1):.1f}% of the host's time has a function",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "apps", nargs="*", default=["classifier", "generate", "trainer", "compiled"]
    )
    parser.add_argument("--keep", type=Path, help="a folder for the traces")
    options = parser.parse_args()
    with cases.folder(options.keep) as folder:
        for name in options.apps:
            measure(name, folder / f"{name}.sqlite")


if __name__ == "__main__":
    main()
