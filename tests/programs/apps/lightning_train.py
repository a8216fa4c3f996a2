"""A ResNet-18 under Lightning, with mixed precision and a DataLoader of four processes."""

import lightning
import torch
import torchvision
from clock import Clock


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
    trainer.fit(Classifier(), loader)
    clock.report()
