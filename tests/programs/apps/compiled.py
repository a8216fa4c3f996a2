"""Training under torch.compile(mode="reduce-overhead"), which launches CUDA graphs.

--graph makes the whole step one graph, and --no-wait leaves the loss on the GPU.
"""

import sys

import torch
from clock import Clock
from graphs import graphed
from torch import nn

device = "cuda" if torch.cuda.is_available() else "cpu"
torch.manual_seed(0)
layer = nn.TransformerEncoderLayer(512, 8, 2048, batch_first=True)
model = nn.Sequential(nn.TransformerEncoder(layer, 2), nn.Linear(512, 100)).to(device)
whole = "--graph" in sys.argv
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, capturable=whole)


@torch.compile(mode="default" if whole else "reduce-overhead")
def compute_loss(inputs, labels):
    with torch.autocast(device, torch.bfloat16):
        return nn.functional.cross_entropy(model(inputs).mean(1), labels)


def train_step():
    inputs = torch.randn(32, 128, 512, device=device)
    loss = compute_loss(inputs, torch.randint(100, (32,), device=device))
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    return loss.detach()


waits, step = "--no-wait" not in sys.argv, graphed(train_step) if whole else train_step
clock = Clock()
# Without a wait, the clock shows the GPU's pace only once the launch queue has filled.
for _ in range(80 if waits else 800):
    latest = step().item() if waits else step()
    clock.tick()
print(f"loss {latest:.3f}")
clock.report()
