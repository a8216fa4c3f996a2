"""Training under torch.compile(mode="reduce-overhead"), which launches CUDA graphs."""

import torch
from clock import Clock
from torch import nn

device = "cuda" if torch.cuda.is_available() else "cpu"
torch.manual_seed(0)
layer = nn.TransformerEncoderLayer(512, 8, 2048, batch_first=True)
model = nn.Sequential(nn.TransformerEncoder(layer, 2), nn.Linear(512, 100)).to(device)
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)


@torch.compile(mode="reduce-overhead")
def compute_loss(inputs, labels):
    with torch.autocast(device, torch.bfloat16):
        return nn.functional.cross_entropy(model(inputs).mean(1), labels)


clock = Clock()
for _ in range(80):
    inputs = torch.randn(32, 128, 512, device=device)
    loss = compute_loss(inputs, torch.randint(100, (32,), device=device))
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    latest = loss.item()
    clock.tick()
print(f"loss {latest:.3f}")
clock.report()
