"""Calls CUDA from all sorts of Python frames, with no framework. It runs on Python 3.9 and later.

Each memset has a size of its own. At the end, the program prints the stack that Python itself saw
at each, as JSON: {size: [[file, line, function], ...]}, from the inside out.
"""

import _thread
import asyncio
import ctypes
import itertools
import json
import os
import sys
import threading
import time
from functools import partial

cuda, libc = ctypes.CDLL("libcuda.so.1"), ctypes.CDLL(None)
context, buffer = ctypes.c_void_p(), ctypes.c_uint64()
sizes = itertools.count(1)
seen = {}


def stack_of(frame):
    stack = []
    while frame:
        code = frame.f_code
        stack.append([code.co_filename, frame.f_lineno, getattr(code, "co_qualname", code.co_name)])
        frame = frame.f_back
    return stack


def arguments(outer=()):
    """Those of a memset, which the caller makes on the same line."""
    size = next(sizes)
    seen[size] = stack_of(sys._getframe(1)) + list(outer)
    return buffer, 0, ctypes.c_size_t(size), None


def launch():
    assert not cuda.cuMemsetD8Async(*arguments())


def load(source, file):
    scope = {"launch": launch}
    exec(compile(source, file, "exec"), scope)
    return scope


class Layer:
    def __init__(self):
        launch()

    def __call__(self, depth):
        return self(depth - 1) if depth else launch()

    @property
    def weight(self):
        return launch()


def batches():
    for _ in range(2):
        yield launch()


def epochs():
    yield from batches()


async def request():
    await asyncio.sleep(0)
    launch()


def forms():
    for _ in range(100):  # until the interpreter has specialised these calls
        layer = Layer()
        layer(layer.weight or 1)
        [launch() for _ in epochs()]
    sorted(
        "a",
        key=lambda _: launch(),
    )
    try:
        raise ValueError
    except ValueError:
        launch()
    asyncio.run(request())
    layer(100)
    for name in ["é", "ж", "𠀀"]:
        load(f"def {name}():\n launch()\n{name}()", f"/my files/{name}\n.py")
    load("\n" * 5000 + "for _ in 'ab':\n" + " launch()\n" * 300 + "\n" * 300 + " pass", "/long.py")
    sys.settrace(lambda *_: None)
    layer(2)
    sys.settrace(None)


def cells():
    """Each piece of code is freed before the next is made, and so tends to get its address."""
    for number in range(100, 300):
        load("\n" * (number % 7) + "launch()", f"/cells/{number}.py")


def work(function):
    assert not cuda.cuCtxSetCurrent(context)
    function()


def threads():
    workers = [threading.Thread(target=work, args=[partial(Layer(), i)]) for i in range(80)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()


ENGINE = """
def _engine_run_backward(prepare):
    prepare().acquire()
"""


def backward():
    """As in PyTorch, a named thread runs C functions and hooks while the caller waits."""
    engine = load(ENGINE, "/venv/site-packages/torch/autograd/graph.py")["_engine_run_backward"]

    def hook(outer):
        assert not cuda.cuMemsetD8Async(*arguments(outer))

    def prepare(name):
        outer, done = stack_of(sys._getframe(1)), _thread.allocate_lock()
        outer = outer if name.startswith(b"pt_autograd") else []
        size = next(sizes)
        seen[size] = outer
        calls = [
            partial(libc.prctl, 15, name),
            partial(time.sleep, 0.2),
            partial(cuda.cuCtxSetCurrent, context),
            partial(cuda.cuMemsetD8Async, buffer, 0, ctypes.c_size_t(size), None),
            partial(hook, outer),
            partial(done.release),
        ]
        done.acquire()
        _thread.start_new_thread(list, (map(partial.__call__, calls),))
        return done

    launch()
    engine(partial(prepare, b"pt_autograd_0"))
    engine(partial(prepare, b"pt_autograd_0"))
    engine(partial(prepare, b"watchdog"))


def pools():
    """Each library that $POOLS lists makes a memset on a thread that runs no Python."""

    def task(path):
        size = next(sizes)
        seen[size] = stack_of(sys._getframe(1)) if path.endswith("/xla_cuda_plugin.so") else []
        functions = (ctypes.cast(f, ctypes.c_void_p).value for f in calls)
        return (ctypes.c_uint64 * 5)(*functions, context.value, buffer.value, size)

    calls = cuda.cuCtxSetCurrent, cuda.cuMemsetD8Async
    launch()
    for path in os.environ["POOLS"].split(os.pathsep):
        assert not ctypes.CDLL(path).pool_run(task(path))


def decode():
    until = time.perf_counter() + 0.01
    while time.perf_counter() < until:
        json.loads("[1, 2, 3]")


def loader():
    """Long gaps with no call in them: asleep, and busy."""
    for _ in range(20):
        launch()
        time.sleep(0.01)
        launch()
        decode()


def unseen():
    """Long gaps that are full of calls which no trace shows."""
    event = ctypes.c_void_p()
    for _ in range(20):
        launch()
        until = time.perf_counter() + 0.01
        while time.perf_counter() < until:
            assert not (cuda.cuEventCreate(ctypes.byref(event), 0) or cuda.cuEventDestroy_v2(event))
    launch()


def graph():
    stream, captured, executable = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
    assert not cuda.cuStreamCreateWithPriority(ctypes.byref(stream), 1, 0)
    assert not cuda.cuStreamBeginCapture_v2(stream, 0)
    assert not cuda.cuMemsetD8Async(*arguments()[:-1], stream)
    for _ in range(2):
        assert not cuda.cuMemsetD8Async(*arguments()[:-1], stream)
    assert not cuda.cuStreamEndCapture(stream, ctypes.byref(captured))
    assert not cuda.cuGraphInstantiateWithFlags(ctypes.byref(executable), captured, 0)
    for _ in range(5):
        assert not cuda.cuGraphLaunch(executable, stream)


def branches():
    """Twenty layers, each of two branches that share no data and then a step that joins them."""
    size = 1 << 18

    def fill(offset, count=size):
        start = ctypes.c_uint64(buffer.value + offset)
        assert not cuda.cuMemsetD8Async(start, 0, ctypes.c_size_t(count), None)

    for _ in range(20):
        fill(0)
        fill(size)
        fill(0, 2 * size)


class Trainer:
    def step(self):
        launch()
        for _ in range(3):
            launch()


def training():
    """After 3 memsets of set-up, each step has 5."""
    Layer()(0)
    launch()
    for _ in range(12):
        Trainer().step()
        launch()  # logs


def daemons():
    """The interpreter shuts down under threads that are inside calls."""

    def forever():
        while True:
            cuda.cuStreamSynchronize(None)

    launch()
    for _ in range(8):
        threading.Thread(target=work, args=[forever], daemon=True).start()
    time.sleep(0.05)


assert not (cuda.cuInit(0) or cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0))
assert not cuda.cuCtxSetCurrent(context)
assert not cuda.cuMemAlloc_v2(ctypes.byref(buffer), ctypes.c_size_t(1 << 20))
for scene in sys.argv[1:]:
    globals()[scene]()
assert not cuda.cuCtxSynchronize()
print(json.dumps(seen))
