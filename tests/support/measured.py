"""The cases in tests/data/accuracy/, whose true answers were measured on a GPU.

tests/bench/accuracy.py makes them.
"""

import json
import lzma
import statistics
from dataclasses import asdict, dataclass
from pathlib import Path

from harness import ROOT, weir_json

FOLDER = ROOT / "tests" / "data" / "accuracy"
CASES = FOLDER / "cases.jsonl"


@dataclass
class Case:
    recording: str
    change: list[str]  # options of `weir simulate`
    workers: int
    rounds_ns: list[int]  # a step of the really changed program, in each round

    @property
    def is_steady(self) -> bool:
        """Whether the rounds agree within 3%. Where the host or copies set the pace, few do."""
        return max(self.rounds_ns) < 1.03 * min(self.rounds_ns)


@dataclass
class Result:
    """The predicted time a step and its bounds, as errors against the median round."""

    case: Case
    error: float
    low: float
    high: float

    @property
    def bounds_hold(self) -> bool:
        return self.low <= 0 <= self.high


@dataclass
class Score:
    cases: int
    median: float
    mean: float
    worst: float
    bounds_hold: int
    bounds_width: float  # the median


def score(results: list[Result]) -> Score:
    errors = [abs(each.error) for each in results]
    return Score(
        cases=len(results),
        median=statistics.median(errors),
        mean=statistics.mean(errors),
        worst=max(errors),
        bounds_hold=sum(each.bounds_hold for each in results),
        bounds_width=statistics.median(each.high - each.low for each in results),
    )


def save(cases: list[Case]) -> None:
    CASES.write_text("".join(json.dumps(asdict(case)) + "\n" for case in cases))


def simulate(case: Case, scratch: Path) -> Result:
    trace = scratch / f"{case.recording}.sqlite"
    if not trace.exists():
        trace.write_bytes(lzma.decompress((FOLDER / f"{trace.name}.xz").read_bytes()))
    predicted = weir_json("simulate", trace, *case.change)["changed"]
    steps_per_s = case.workers * 1e9 / statistics.median(case.rounds_ns)
    keys = ("steps_per_s", "steps_per_s_high", "steps_per_s_low")
    return Result(case, *(steps_per_s / predicted[key] - 1 for key in keys))


def simulate_all(scratch: Path) -> list[Result]:
    return [simulate(Case(**json.loads(line)), scratch) for line in CASES.read_text().splitlines()]
