"""A plan on an unmodified PyTorch program, which needs CUPTI again after weir has ended it."""

import re
import sys

import pytest
from harness import ROOT, run, weir

pytestmark = pytest.mark.torch

PROGRAM = sys.executable, ROOT / "tests" / "programs" / "regraphed.py"


def test_a_later_graph_is_rewired_and_the_programs_profiler_works(tmp_path):
    plan = tmp_path / "experts.plan"
    weir("tune", "-o", plan, "--", *PROGRAM, timeout=600)  # it starts the program many times
    plain, planned = run(*PROGRAM), weir("run", "--plan", plan, "--", *PROGRAM)
    assert planned.stdout == plain.stdout and int(plain.stdout.split()[-1]) > 0
    assert re.search(r"rewired 2\b", planned.stderr) and "had to stay" not in planned.stderr
