import sys

import lightning
import torch
from slow import Model, Slow


class Module(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.model = Model()

    def training_step(self, batch):
        return self.model(**batch)["loss"]

    def validation_step(self, batch):
        self.model(**batch)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01)

    def train_dataloader(self):
        return torch.utils.data.DataLoader(Slow(), batch_size=8, shuffle=True)  # tuned

    def val_dataloader(self):
        return torch.utils.data.DataLoader(torch.utils.data.Subset(Slow(), range(8)), batch_size=8)


if __name__ == "__main__":
    devices = 2 if "--ranks" in sys.argv else 1
    lightning.Trainer(accelerator="cpu", devices=devices, max_epochs=2).fit(Module())
