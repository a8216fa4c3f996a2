"""The programs on which captures, `weir races` and `weir shake` are tested and measured."""

import runpy
import sys

from harness import BUILD, ROOT, TORCH_PROGRAMS

FOLDER = ROOT / "tests" / "programs"
WORKLOAD = BUILD / "weir-workload"

SHORT = ["--warmup", 2, "--steps", 10]
SMALL_TRAIN = [TORCH_PROGRAMS / "train.py", *SHORT, "--streams", 4, "--layers", 1]
SMALL_TRAIN += ["--vocabulary", 256]

# Each is a script with its arguments.
RACY = {
    name: [FOLDER / "racy.py", name]
    for name in (
        *("default_stream", "views", "freed_block", "pinned_rewrite"),
        *("triton", "early_event", "gemm_reads", "gemm_writes", "graph", "backward"),
    )
}
TWINS = {name: [*script, "--repaired"] for name, script in RACY.items()}
RACY["train"], TWINS["train"] = [*SMALL_TRAIN, "--bug", "positions"], SMALL_TRAIN
TWINS |= {name: [FOLDER / "racy.py", name] for name in ("neighbours", "atomics")}

# Rebuilt from public bug reports. Each has a twin, which takes --repaired.
REPORTED = {
    name: [FOLDER / "reported.py", name]
    for name in (
        *("offloaded_gradient", "offload_event", "reused_mask", "accepted_tokens"),
        *("expert_transfer", "shared_expert", "index_mapping", "recycled_row"),
        *("optimizer_upload", "gradient_hook"),
    )
} | {
    name: [BUILD / "tests" / "reported", name]
    for name in ("cpu_split", "next_input", "recycled_tensor")
}
REPORTED_TWINS = {name: [*program, "--repaired"] for name, program in REPORTED.items()}

FRAMEWORKS = {
    name: [FOLDER / "frameworks.py", name]
    for name in runpy.run_path(FOLDER / "frameworks.py")["PROGRAMS"]
}
TORCH_WORKLOADS = {
    "train.py": [TORCH_PROGRAMS / "train.py", *SHORT, "--streams", 4],
    "decode.py": [TORCH_PROGRAMS / "decode.py", *SHORT, "--streams", 3],
    "branches.py": [TORCH_PROGRAMS / "branches.py", *SHORT, "--kind", "copy", "--graph"],
}
# These need no interpreter.
C_WORKLOADS = {
    "train": [WORKLOAD, "train", *SHORT, "--streams", 4, "--microbatches", 2, "--prefetch"],
    "decode": [WORKLOAD, "decode", *SHORT],
    "dag": [WORKLOAD, "dag", "--shape", "all", "--nodes", 32, "--devices", 1, "--steps", 10],
}
CORRECT = [*FRAMEWORKS, *TORCH_WORKLOADS, *C_WORKLOADS]


def correct_command(name, python=(sys.executable,)):
    """Frameworks get a fresh interpreter anyway, as some are configured before they load."""
    if name in FRAMEWORKS:
        return [sys.executable, *FRAMEWORKS[name]]
    return [*python, *TORCH_WORKLOADS[name]] if name in TORCH_WORKLOADS else C_WORKLOADS[name]
