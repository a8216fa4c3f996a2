"""Cases whose true answers were measured on a GPU, such as those in tests/data/accuracy/.

tests/bench/accuracy.py makes them.
"""

import json
import lzma
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path

from harness import ROOT, weir_json

FOLDER = ROOT / "tests" / "data" / "accuracy"
CASES = "cases.jsonl"


@dataclass
class Case:
    recording: str
    change: list[str]  # options of `weir simulate`
    workers: int
    rounds_ns: list[int]  # a step of the really changed program, in each round
    replays: dict[str, dict] = field(default_factory=dict)  # weir's answers, by kind of kernel

    @property
    def is_steady(self) -> bool:
        """Whether the rounds agree within 3%. Where the host or copies set the pace, few do."""
        return max(self.rounds_ns) < 1.03 * min(self.rounds_ns)

    @property
    def steps_per_s(self) -> float:
        return self.workers * 1e9 / statistics.median(self.rounds_ns)


@dataclass
class Result:
    """The predicted time a step and its bounds, as errors against the median round."""

    case: Case
    error: float
    low: float
    high: float
    speedup_low: float
    speedup_high: float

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
    bounds_mean_width: float


def score(results: list[Result]) -> Score:
    errors = [abs(each.error) for each in results]
    widths = [each.high - each.low for each in results]
    return Score(
        cases=len(results),
        median=statistics.median(errors),
        mean=statistics.mean(errors),
        worst=max(errors),
        bounds_hold=sum(each.bounds_hold for each in results),
        bounds_width=statistics.median(widths),
        bounds_mean_width=statistics.mean(widths),
    )


def speedups_hold(results: list[Result], cases: list[Case]) -> list[bool]:
    """For each change, whether its real gain over the unchanged case is inside the bounds."""
    unchanged = {case.recording: case.steps_per_s for case in cases if not case.change}
    return [
        each.speedup_low
        <= each.case.steps_per_s / unchanged[each.case.recording]
        <= each.speedup_high
        for each in results
        if each.case.change and each.case.recording in unchanged
    ]


def judge(case: Case, answer: dict) -> Result:
    """A replay's rounds may scatter so far that its step has no upper bound."""
    rates = (answer["changed"][f"steps_per_s{which}"] for which in ("", "_high", "_low"))
    errors = (case.steps_per_s / rate - 1 if rate else float("inf") for rate in rates)
    return Result(case, *errors, answer["step_speedup_low"], answer["step_speedup_high"])


def save(cases: list[Case], folder: Path) -> None:
    (folder / CASES).write_text("".join(json.dumps(asdict(case)) + "\n" for case in cases))


def save_trace(trace: Path, folder: Path) -> None:
    (folder / f"{trace.name}.xz").write_bytes(lzma.compress(trace.read_bytes()))


def simulate(case: Case, scratch: Path, folder: Path) -> Result:
    trace = scratch / f"{case.recording}.sqlite"
    if not trace.exists():
        trace.write_bytes(lzma.decompress((folder / f"{trace.name}.xz").read_bytes()))
    return judge(case, weir_json("simulate", trace, *case.change))


def load(folder: Path) -> list[Case]:
    return [Case(**json.loads(line)) for line in (folder / CASES).read_text().splitlines()]


def simulate_all(scratch: Path) -> list[Result]:
    return [simulate(case, scratch, FOLDER) for case in load(FOLDER)]
