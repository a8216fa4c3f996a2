"""Launches a graph for a while, captures it again, and at last profiles itself.

It prints a hash of the outputs of each phase, and the number of kernels that its profiler saw.
"""

import hashlib
import sys
from pathlib import Path

import torch

sys.path.insert(0, str(Path(__file__).with_name("apps")))
from inference import experts


def phase(step, inputs, steps):
    digest = hashlib.sha256()
    for i in range(steps):
        output = step(*inputs[i % len(inputs)])
        torch.cuda.synchronize()
        digest.update(output.cpu().numpy())
    print(digest.hexdigest())


torch.manual_seed(0)
with torch.no_grad():
    first = experts()
    phase(*first, 400)
    second = experts()
    phase(*second, 100)
    phase(*first, 100)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        phase(*second, 5)
print(sum("gemm" in event.name or "nvjet" in event.name for event in profile.events()))
