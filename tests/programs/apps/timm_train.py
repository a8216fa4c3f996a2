"""Training timm's ResNet-50, with cuDNN's autotuning on. It holds about 2.5 GB of GPU memory."""

import timm
import torch
from clock import Clock

device = "cuda" if torch.cuda.is_available() else "cpu"
torch.manual_seed(0)
torch.backends.cudnn.benchmark = True
model = timm.create_model("resnet50").to(device, memory_format=torch.channels_last)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
batches = [(torch.randn(48, 3, 224, 224), torch.randint(1000, (48,))) for _ in range(4)]
clock = Clock()
for step in range(50):
    images, labels = batches[step % len(batches)]
    images = images.to(device).contiguous(memory_format=torch.channels_last)
    with torch.autocast(device, torch.bfloat16):
        loss = torch.nn.functional.cross_entropy(model(images), labels.to(device))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % 10 == 0:
        print(f"loss {loss.item():.3f}")
    clock.tick()
clock.report()
