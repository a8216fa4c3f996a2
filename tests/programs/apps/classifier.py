"""A small classifier with the usual faults: a slow loader, pageable copies and a wait in each step.

--workers loads the data in other processes, which is what `weir advise` proposes first.
--profile FILE also writes PyTorch's profile of three steps, with stacks.
"""

import argparse
import time

import torch
from clock import Clock
from torch import nn

parser = argparse.ArgumentParser()
parser.add_argument("--workers", type=int, default=0)
parser.add_argument("--profile")
options = parser.parse_args()


class Images(torch.utils.data.Dataset):
    def __len__(self):
        return 150 * 16

    def __getitem__(self, index):
        time.sleep(0.0002)  # stands for reading a file
        return torch.full((3, 64, 64), index / 1000), index % 10


def train_step(images, labels):
    loss = nn.functional.cross_entropy(model(images.cuda()), labels.cuda())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.item()


model = nn.Sequential(
    nn.Conv2d(3, 128, 3), nn.ReLU(), nn.Conv2d(128, 128, 3), nn.Flatten(), nn.Linear(460800, 10)
).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=1e-6)
loader = torch.utils.data.DataLoader(Images(), batch_size=16, num_workers=options.workers)
profiler = options.profile and torch.profiler.profile(
    schedule=torch.profiler.schedule(wait=10, warmup=1, active=3, repeat=1),
    on_trace_ready=lambda done: done.export_chrome_trace(options.profile),
    with_stack=True,
)
if profiler:
    profiler.start()
clock = Clock()
for images, labels in loader:
    train_step(images, labels)
    clock.tick()
    if profiler:
        profiler.step()
clock.report()
