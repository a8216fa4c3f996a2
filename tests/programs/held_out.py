"""Programs that nothing in weir was chosen for, with the options of varied.py.

They are there to judge the predictions, by `tests/bench/accuracy.py --held-out`. One that has led
to a change of the model belongs in varied.py, and another takes its place.
"""

import sys
from functools import partial

import torch
import varied
from torch.nn import functional
from varied import random


def expert(index):
    """Gathers its share of the tokens, and adds its results back."""
    tokens, up, down = random(16_384, 1024), random(1024, 2048), random(2048, 1024)
    rows = torch.randperm(len(tokens), device=tokens.device)[: 1024 * (2 + index)]
    total = torch.zeros_like(tokens)
    return lambda: total.index_add_(0, rows, (tokens[rows] @ up).tanh() @ down)


def stencil(index):
    """Two sweeps over one tile of a grid."""
    grid, weight = random(1, 1, 1536 + 128 * index, 2048, dtype=torch.float32), 0.25

    def branch():
        smooth = functional.avg_pool2d(functional.pad(grid, (1, 1, 1, 1), "replicate"), 3, 1)
        return (grid.lerp(smooth, weight) - grid).square().sum()

    return branch


def spectrum(index):
    signal = random(256 + 64 * index, 1 << 14, dtype=torch.float32)
    return lambda: torch.fft.irfft(torch.fft.rfft(signal)[:, :4097].abs()).sort(1).values


def shard(index):
    """An optimiser's state that lives on the host."""
    state = torch.zeros((2 + index % 3) << 20).pin_memory()
    moment, gradient = (random(len(state), dtype=torch.float32) for _ in range(2))

    def branch():
        moment.copy_(state, non_blocking=True).lerp_(gradient, 0.1)
        state.copy_(moment, non_blocking=True)

    return branch


def video_step(options):
    """Eight frames of 1080p, which are 50 MB."""
    frames = torch.randint(256, (8, 3, 1080, 1920), dtype=torch.uint8)
    frames, weight = frames.pin_memory() if options.pin else frames, random(32, 3, 5, 5)

    def step():
        batch = frames.to(weight.device, non_blocking=options.non_blocking).bfloat16() / 255
        small = functional.interpolate(batch, scale_factor=0.5, mode="bilinear")
        functional.conv2d(small, weight, stride=2).amax((2, 3))

    return step


def sampler_step():
    """Ten steps of a small diffusion model, for which Python sets the pace."""
    start, up, down = random(4, 192), random(384, 192) / 14, random(192, 384) / 20

    def step():
        x = start
        for turn in range(10):
            hidden = functional.gelu(functional.linear(functional.rms_norm(x, [192]), up))
            noise = functional.linear(hidden, down).view(2, 2, 192)
            guided = noise[0] + 3.0 * (noise[1] - noise[0])
            x = x - guided.repeat(2, 1) / (20 - turn)

    return step


KINDS = {
    "experts": partial(varied.branches_step, expert),
    "stencils": partial(varied.branches_step, stencil),
    "spectra": partial(varied.branches_step, spectrum),
    "offload": partial(varied.branches_step, shard),
    "video": video_step,
    "sampler": partial(varied.threads_step, sampler_step),
}
main = partial(varied.main, kinds=KINDS)

if __name__ == "__main__":
    sys.exit(main())
