"""The HTML pages of `weir view` and `weir sweep`."""

import html
from dataclasses import dataclass
from pathlib import Path

from ._command import StrPath


@dataclass(frozen=True, repr=False)
class Page:
    """A page that needs no network. A notebook shows it inline, `height` pixels high."""

    html: str
    height: int

    def save(self, path: StrPath) -> None:
        Path(path).write_text(self.html, encoding="utf-8")

    def __repr__(self) -> str:
        return "<weir.Page: show it in a notebook, or save() it for a browser>"

    def _repr_html_(self) -> str:
        # The frame keeps the page's styles, keys and scripts apart from the notebook's.
        return (
            f'<iframe title="weir" sandbox="allow-scripts" srcdoc="{html.escape(self.html)}" '
            f'style="width: 100%; height: {self.height:d}px; border: 0"></iframe>'
        )
