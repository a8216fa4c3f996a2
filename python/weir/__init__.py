"""What-if analysis of CUDA stream schedules.

    trace = weir.open("train.sqlite")
    trace.simulate(streams=4, graph=True)

Every answer comes from the `weir` command, which this package contains. Importing it loads neither
pandas nor CUDA, so a program can keep its calls of `window` and `step` when it is not recorded.
"""

from ._command import Answer, Error, InputError, MissingError, Option, WeirWarning
from ._markers import step, window
from ._page import Page
from ._trace import Sweep, Trace, open

__all__ = [
    "Answer",
    "Error",
    "InputError",
    "MissingError",
    "Option",
    "Page",
    "Sweep",
    "Trace",
    "WeirWarning",
    "open",
    "step",
    "window",
]
