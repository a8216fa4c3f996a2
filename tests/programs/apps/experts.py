"""Training a mixture of experts, whose routing changes the kernels from step to step."""

import torch
from clock import Clock
from models import DEVICE, mixtral, tokens

model = mixtral(layers=4).to(DEVICE, torch.bfloat16)
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
clock = Clock()
for _ in range(40):
    batch = tokens(2, 128).to(DEVICE)
    loss = model(input_ids=batch, labels=batch).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    clock.tick()
print(f"loss {loss.item():.3f}")
clock.report()
