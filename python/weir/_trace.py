"""A trace, with a method for each command that reads one."""

from __future__ import annotations

import csv
import io
import json
import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ._command import Answer, Option, StrPath, ask, option_words, run
from ._page import Page

if TYPE_CHECKING:
    import pandas

PLOT_HEIGHT = 720
TIMELINE_HEIGHT = 640


def _frame(rows: Sequence[Mapping[str, Any]]) -> pandas.DataFrame:
    """Integers with a NULL among them stay integers, where pandas would round them to floats."""
    import pandas

    def column(name: str) -> pandas.Series[Any]:
        values = [row[name] for row in rows]
        nullable = {*map(type, values)} == {int, type(None)}
        return pandas.Series(values, dtype="Int64" if nullable else None)

    return pandas.DataFrame({name: column(name) for name in rows[0]})


class Sweep(Answer):
    """The answer of `weir sweep`, with its plot."""

    def __init__(self, answer: Answer, page: str) -> None:
        super().__init__(answer, answer.text, answer.status)
        self._page = page

    def table(self) -> pandas.DataFrame:
        """A row for the baseline, and then one for each setting."""
        import pandas

        return pandas.json_normalize(self["settings"])

    def plot(self, *, height: int = PLOT_HEIGHT) -> Page:
        """Each setting's throughput, with its bounds."""
        return Page(self._page, height)


@dataclass(frozen=True)
class Trace:
    """A trace, a profile or a folder of ranks, as `weir.open` returns it. It holds no file open.

    A method's keywords are the options of the command of its name: `drop_sync="call:*"` is
    `--drop-sync 'call:*'`. Its other arguments go to that command as they are.
    """

    path: Path
    step: str | None = None

    def _words(self, words: Sequence[str] = (), options: Mapping[str, Option] = {}) -> list[str]:
        return [str(self.path), *words, *option_words({"step": self.step, **options})]

    def sql(self, query: str) -> pandas.DataFrame:
        """The rows of a statement, a table or a named query, the analyses included."""
        import pandas

        words = ["sql", *self._words(), "-"]
        if rows := json.loads(run([*words, "--json"], stdin=query).stdout):
            return _frame(rows)
        # Without rows, only the CSV names the columns.
        header = run([*words, "--csv"], stdin=query).stdout
        return pandas.DataFrame(columns=next(csv.reader(io.StringIO(header)), []))

    def report(self, *words: str, **options: Option) -> Answer:
        """What limits the steps."""
        return ask("report", self._words(words, options))

    def advise(self, *words: str, **options: Option) -> Answer:
        """Which changes are worth making."""
        return ask("advise", self._words(words, options))

    def simulate(self, *words: str, **options: Option) -> Answer:
        """What the changes would do, predicted without a GPU."""
        return ask("simulate", self._words(words, options))

    def replay(self, *words: str, **options: Option) -> Answer:
        """What the changes would do, measured on this machine's GPU."""
        return ask("replay", self._words(words, options))

    def races(self, *words: str, **options: Option) -> Answer:
        """The captured ops that touch the same bytes unordered, and the needless waits."""
        return ask("races", self._words(words, options))

    def compare(self, after: Trace | StrPath, *words: str, **options: Option) -> Answer:
        """Whether `after` is slower than this trace. This trace's `step` applies to both."""
        return ask("compare", self._words([os.path.realpath(after), *words], options))

    def sweep(self, *words: str, **options: Option) -> Sweep:
        """Every combination of the changes' values, as in `streams=[1, 2, 4]`."""
        with tempfile.TemporaryDirectory() as folder:
            page = Path(str(options.get("output") or Path(folder, "sweep.html")))
            answer = ask("sweep", self._words(words, {**options, "output": page}))
            return Sweep(answer, page.read_text(encoding="utf-8"))

    def view(
        self,
        changed: Trace | StrPath | None = None,
        *,
        height: int = TIMELINE_HEIGHT,
        **options: Option,
    ) -> Page:
        """The timeline, with that of `changed` below it."""
        below = [] if changed is None else [os.path.realpath(changed)]
        with tempfile.TemporaryDirectory() as folder:
            page = Path(str(options.get("output") or Path(folder, "timeline.html")))
            run(["view", *self._words(below, {**options, "output": page})])
            return Page(page.read_text(encoding="utf-8"), height)

    def save(self, path: StrPath) -> Trace:
        """Imports a profile or a folder as one trace, which is quicker to ask again and again."""
        run(["import", *self._words(options={"output": path})])
        return Trace(Path(path).resolve())

    def __fspath__(self) -> str:
        return str(self.path)


def open(path: StrPath, *, step: str | None = None) -> Trace:
    """Opens a trace, a profile or a folder of ranks. `step` selects what starts a step."""
    trace = Trace(Path(path).resolve(), step)
    run(["sql", *trace._words(), "select 1"])
    return trace
