"""A ResNet-18 under Lightning, with mixed precision and a DataLoader of four processes.

--graph makes that change of `weir advise`.
"""

import sys

import lightning
import torch
import torchvision
from clock import Clock
from graphs import graphed


class Images(torch.utils.data.Dataset):
    def __len__(self):
        return 60 * 32

    def __getitem__(self, index):
        return torch.randn(3, 96, 96), index % 100


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.network = torchvision.models.resnet18(num_classes=100)

    def training_step(self, batch, index):
        images, labels = batch
        loss = torch.nn.functional.cross_entropy(self.network(images), labels)
        self.log("loss", loss)
        return loss

    def on_train_batch_end(self, outputs, batch, index):
        clock.tick()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01, momentum=0.9)


class GraphedClassifier(Classifier):
    """Lightning's optimisation cannot be captured, and only a fused SGD scales without a wait."""

    def __init__(self):
        super().__init__()
        self.automatic_optimization = False
        self.optimizer = self.launch = None
        self.scaler = torch.amp.GradScaler()

    def optimise(self, images, labels):
        with torch.autocast("cuda", cache_enabled=False):
            loss = torch.nn.functional.cross_entropy(self.network(images), labels)
        self.optimizer.zero_grad()
        self.scaler.scale(loss).backward()
        self.scaler.step(self.optimizer)
        self.scaler.update()
        return loss.detach()

    def training_step(self, batch, index):
        with torch.autocast("cuda", enabled=False):
            self.launch = self.launch or graphed(self.optimise, *map(torch.clone, batch))
        self.log("loss", self.launch(*batch))

    def configure_optimizers(self):
        self.optimizer = torch.optim.SGD(self.parameters(), lr=0.01, momentum=0.9, fused=True)


clock = Clock()
if __name__ == "__main__":
    lightning.seed_everything(0)
    trainer = lightning.Trainer(
        max_epochs=1,
        precision="16-mixed",
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    loader = torch.utils.data.DataLoader(Images(), batch_size=32, num_workers=4, pin_memory=True)
    trainer.fit(GraphedClassifier() if "--graph" in sys.argv else Classifier(), loader)
    clock.report()
