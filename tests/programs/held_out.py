"""Programs that nothing in weir was chosen for, with the options of varied.py.

They are there to judge the predictions, by `tests/bench/accuracy.py --held-out`. One that has led to
a change of the model belongs in varied.py, and another takes its place.
"""

import sys
from functools import partial

import torch
import varied
from torch.nn import functional
from varied import random


def tower(index):
    """One feature of a recommender: a lookup, and two layers."""
    width = 128 + 64 * (index % 4)
    table, weight = random(200_000, width), random(width, 1024)
    ids = torch.randint(len(table), (8192, 8 + 4 * index), device=table.device)

    def branch():
        pooled = functional.layer_norm(functional.embedding_bag(ids, table), [width])
        return functional.silu(pooled @ weight) @ weight.T

    return branch


def head(index):
    """Ranks the candidates of a few queries."""
    queries, candidates = random(6 + index, 256), random(256, 24_000)
    return lambda: (queries @ candidates).float().log_softmax(1).topk(50).values.sum(1)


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
    "towers": partial(varied.branches_step, tower),
    "heads": partial(varied.branches_step, head),
    "spectra": partial(varied.branches_step, spectrum),
    "offload": partial(varied.branches_step, shard),
    "video": video_step,
    "sampler": partial(varied.threads_step, sampler_step),
}
main = partial(varied.main, kinds=KINDS)

if __name__ == "__main__":
    sys.exit(main())
