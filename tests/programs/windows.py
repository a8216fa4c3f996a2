"""A program that marks its windows and steps. The size of each memset tells where it was made."""

import sys

from driver_api import Gpu

import weir

OUTSIDE = 1


def loop(gpu, steps, size):
    for _ in range(steps):
        weir.step()
        gpu.fill(0, size)
        gpu.fill(1, size)
        gpu.wait()


def one():
    gpu = Gpu()
    loop(gpu, 12, OUTSIDE)
    with weir.window():
        loop(gpu, 9, 2)
    loop(gpu, 3, OUTSIDE)


def several():
    gpu = Gpu()
    for size in (2, 3):
        gpu.fill(0, OUTSIDE)
        try:
            with weir.window():
                with weir.window():
                    gpu.fill(0, size)
                gpu.fill(0, size)
                gpu.wait()
                raise KeyError
        except KeyError:
            gpu.fill(0, OUTSIDE)


def around_cuda_start():
    with weir.window():
        gpu = Gpu()
        loop(gpu, 2, 2)
    loop(gpu, 2, OUTSIDE)


def before_cuda_start():
    with weir.window():
        pass
    gpu = Gpu()
    loop(gpu, 2, OUTSIDE)
    with weir.window():
        loop(gpu, 2, 2)


def empty():
    gpu = Gpu()
    loop(gpu, 2, OUTSIDE)
    with weir.window():
        pass


def blocks():
    gpu = Gpu()
    for _ in range(4):
        with weir.step():
            gpu.fill(0, 2)
        gpu.fill(0, OUTSIDE)
    gpu.wait()


def unwindowed():
    loop(Gpu(), 7, 2)


globals()[sys.argv[1]]()
print("done")
