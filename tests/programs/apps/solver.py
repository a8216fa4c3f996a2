"""Poisson's equation by conjugate gradients, in CuPy. A step is an iteration."""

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
clock = Clock()
for _ in range(100):
    applied = laplacian(direction)
    length = norm / (direction * applied).sum()
    solution += length * direction
    residual -= length * applied
    previous, norm = norm, (residual * residual).sum()
    direction = residual + norm / previous * direction
    if float(norm) < 1e-12:
        break
    clock.tick()
print(f"residual {float(norm):.3g}")
clock.report()
