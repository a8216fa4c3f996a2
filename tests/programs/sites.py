"""Two unordered sets of one buffer, launched from Python without any framework.

The second comes from a thread that runs no Python code, as PyTorch's backward pass does. A library
runs both functions, as pytest would, and makes the first set from deep within itself.
"""

import _thread
import ctypes
import time
from functools import partial

cuda = ctypes.CDLL("libcuda.so.1")
context, buffer, streams = ctypes.c_void_p(), ctypes.c_uint64(), [ctypes.c_void_p() for _ in "ab"]
size = ctypes.c_size_t(256)
engine = {}
ENGINE = "def _engine_run_backward(done): done.acquire()"
exec(compile(ENGINE, "/venv/site-packages/torch/autograd/graph.py", "exec"), engine)
LIBRARY = "def call(function, *args, depth=8):\n"
LIBRARY += "    return call(function, *args, depth=depth - 1) if depth else function(*args)"
library = {}
exec(compile(LIBRARY, "/venv/site-packages/library/calls.py", "exec"), library)


def forward():
    assert not library["call"](cuda.cuMemsetD8Async, buffer, 1, size, streams[0])


def backward():
    done = _thread.allocate_lock()
    done.acquire()
    calls = [
        partial(ctypes.CDLL(None).prctl, 15, b"pt_autograd_0"),
        partial(time.sleep, 0.2),
        partial(cuda.cuCtxSetCurrent, context),
        partial(cuda.cuMemsetD8Async, buffer, 2, size, streams[1]),
        partial(done.release),
    ]
    _thread.start_new_thread(list, (map(partial.__call__, calls),))
    engine["_engine_run_backward"](done)


assert not (cuda.cuInit(0) or cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0))
assert not (cuda.cuCtxSetCurrent(context) or cuda.cuMemAlloc_v2(ctypes.byref(buffer), size))
assert not any(cuda.cuStreamCreateWithPriority(ctypes.byref(stream), 1, 0) for stream in streams)
library["call"](forward)
library["call"](backward)
assert not cuda.cuCtxSynchronize()
