"""Poisson's equation by conjugate gradients, in CuPy. A step is an iteration.

--graph launches each as one CUDA graph, and --no-wait does not test for convergence.
"""

import sys

import cupy
from clock import Clock

SIDE = 2048


def laplacian(u):
    result = 4 * u
    result[1:] -= u[:-1]
    result[:-1] -= u[1:]
    result[:, 1:] -= u[:, :-1]
    result[:, :-1] -= u[:, 1:]
    return result


residual = cupy.random.default_rng(0).random((SIDE, SIDE))
solution, direction = cupy.zeros_like(residual), residual.copy()
norm = (residual * residual).sum()


def iterate():
    applied = laplacian(direction)
    length = norm / (direction * applied).sum()
    cupy.add(solution, length * direction, out=solution)
    cupy.subtract(residual, length * applied, out=residual)
    latest = (residual * residual).sum()
    cupy.add(residual, latest / norm * direction, out=direction)
    norm[...] = latest


def graphed():
    """The first run fills the stream's memory pool, as a capture may not allocate."""
    stream = cupy.cuda.Stream()
    stream.use()
    iterate()
    stream.begin_capture()
    iterate()
    graph = stream.end_capture()
    return lambda: graph.launch(stream)


waits, step = "--no-wait" not in sys.argv, graphed() if "--graph" in sys.argv else iterate
clock = Clock()
# Without a wait, the clock shows the GPU's pace only once the launch queue has filled.
for _ in range(100 if waits else 2000):
    step()
    if waits and float(norm) < 1e-12:
        break
    clock.tick()
print(f"residual {float(norm):.3g}")
clock.report()
