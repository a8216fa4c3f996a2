"""What a program tells the recorder, through the functions of src/record/inject/markers.c.

`weir record` preloads that library. In any other process its symbols are absent, and nothing is
done.
"""

import atexit
import ctypes
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

_process = ctypes.CDLL(None)
_recorded = hasattr(_process, "weir_window_begin")
if _recorded:
    atexit.register(_process.weir_step_end)


@contextmanager
def window() -> Iterator[None]:
    """Makes `weir record` keep what is launched in this block, and drop the rest of the process.

    Several windows go into one trace, and they may nest or overlap between threads.
    """
    if not _recorded:
        yield
        return
    _process.weir_window_begin()
    try:
        yield
    finally:
        _process.weir_window_end()


class _Step(AbstractContextManager[None]):
    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        if _recorded:
            _process.weir_step_end()


def step() -> AbstractContextManager[None]:
    """Begins a step of this thread. It lasts until the next, or to the end of a `with` block."""
    if _recorded:
        _process.weir_step_begin()
    return _Step()
