"""The environment in which a process imports python/weir, and that runs the built program."""

from harness import ROOT, WEIR

PACKAGE = {"PYTHONPATH": str(ROOT / "python"), "WEIR_PROGRAM": str(WEIR)}
