"""Traces in the shapes that tempt a command into quadratic work, and the commands to try on them.

tests/bench/shapes.c describes most of them.
"""

import re
import shutil

from harness import BUILD, WEIR, run, weir
from samples import edit, synthetic

SKETCHED = ["requests", "handlers", "relays", "barriers", "threads", "forks", "names"]
CAPTURED = ["capture", "workers"]
SHAPES = ["steps", *SKETCHED, *CAPTURED, "ranks"]
RANKS = 64
COMMANDS = {
    "import": "import {source} -o {out}.sqlite",
    "import-unlinked": "import {profile} -o {out}.sqlite",
    "report": "report {trace}",
    "advise": "advise {trace}",
    "streams-1": "simulate {trace} --streams 1 -o {out}.sqlite",
    "streams-16": "simulate {trace} --streams 16",
    "graph": "simulate {trace} --graph",
    "sweep": "sweep {trace} --scale kernel:*=0.5,2",
    "compare": "compare {trace} {trace}",
    "view": "view {trace} -o {out}.html",
    "export": "export {trace} -o {out}.json",
    "sql": "sql {trace} critical",
    "races": "races {trace}",
}
# With these a command has done its work. The last is that of a comparison with too few steps.
STATUSES = (0, 4)


def job_write(folder, ranks, ops):
    """A folder with a trace for each rank. All are the same program, with collectives."""
    model = synthetic(folder.with_suffix(".model"), ops)
    rename = "update stored_name set text = ? where text like ?"
    edit(model, rename, "ncclDevKernel_AllReduce_Sum_f32_RING_LL", "%kernel_95<%")
    folder.mkdir()
    for rank in range(ranks):
        edit(
            shutil.copyfile(model, folder / f"rank{rank}.sqlite"),
            f"update stored_process set rank = {rank}, pid = {1000 + rank}",
        )
    return folder


def write(shape, ops, folder, *lanes):
    trace = folder / f"{'-'.join(map(str, [shape, ops, *lanes]))}.sqlite"
    if shape == "steps":
        synthetic(trace, ops)
    elif shape == "ranks":
        weir("import", job_write(trace.with_suffix(""), RANKS, ops // RANKS), "-o", trace)
    else:
        run(BUILD / "tests" / "bench-shapes", shape, ops, trace, *lanes, timeout=600)
    return trace


def exported(trace):
    """The trace as JSON, or the folder that its ranks came from."""
    if trace.with_suffix("").is_dir():
        return trace.with_suffix("")
    path = trace.with_suffix(".json")
    if not path.exists():
        weir("export", trace, "-o", path)
    return path


def unlinked(trace):
    """The trace as a PyTorch profile that does not say what any wait was for."""
    path = trace.with_suffix(".unlinked.json")
    with exported(trace).open() as lines, path.open("w") as out:
        out.write(next(lines).replace('"weir"', '"other"', 1))
        out.writelines(line for line in lines if not re.search('"cat": ?"(cuda_sync|edge)"', line))
    return path


def applies(name, shape):
    if name in ("races", "streams-16"):
        return shape in CAPTURED
    return (name, shape) != ("import-unlinked", "ranks")


def command(name, trace):
    """The arguments of a command on the trace, and the file that it writes or None."""
    text = COMMANDS[name]
    files = {"trace": trace, "out": trace.with_suffix(".out")}
    if "{source}" in text:
        files["source"] = exported(trace)
    if "{profile}" in text:
        files["profile"] = unlinked(trace)
    words = [word.format(**files) for word in text.split()]
    return words, trace.with_name(words[-1].rpartition("/")[2]) if "-o" in words else None


def instructions(arguments, program=WEIR):
    """How many a command executes. Unlike its time, that is the same on a busy machine."""
    counter = ["valgrind", "--tool=cachegrind", "--cache-sim=no", "--cachegrind-out-file=/dev/null"]
    done = run(*counter, program, *arguments, status=None, timeout=None)
    assert done.returncode in STATUSES, done.stderr
    return int(re.search(r"I +refs: +([\d,]+)", done.stderr)[1].replace(",", ""))
