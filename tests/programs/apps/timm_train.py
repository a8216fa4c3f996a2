"""Training timm's ResNet-50, with cuDNN's autotuning on. It holds about 2.5 GB of GPU memory.

--pin and --graph make those changes of `weir advise`.
"""

import sys

import timm
import torch
from clock import Clock
from graphs import graphed

device = "cuda" if torch.cuda.is_available() else "cpu"
torch.manual_seed(0)
torch.backends.cudnn.benchmark = True
model = timm.create_model("resnet50").to(device, memory_format=torch.channels_last)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
batches = [(torch.randn(48, 3, 224, 224), torch.randint(1000, (48,))) for _ in range(4)]


def train_step(images, labels):
    images = images.contiguous(memory_format=torch.channels_last)
    with torch.autocast(device, torch.bfloat16):
        loss = torch.nn.functional.cross_entropy(model(images), labels.to(device))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.detach()


if "--pin" in sys.argv:
    batches = [(images.pin_memory(), labels.pin_memory()) for images, labels in batches]
if "--graph" in sys.argv:
    train_step = graphed(train_step, *(tensor.to(device) for tensor in batches[0]))
clock = Clock()
for step in range(50):
    images, labels = batches[step % len(batches)]
    loss = train_step(images.to(device), labels)
    if step % 10 == 0:
        print(f"loss {loss.item():.3f}")
    clock.tick()
clock.report()
