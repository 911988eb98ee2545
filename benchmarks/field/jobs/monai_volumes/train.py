"""Trains a 3D U-Net to segment one organ in CT scans. Hydra overrides config.yaml: `epochs=3`."""

import hydra
import stand_in
import torch
from data import build_loaders
from model import build_model
from monai.utils import set_determinism
from omegaconf import DictConfig


@hydra.main(config_path=".", config_name="config", version_base=None)
def main(config: DictConfig) -> None:
    set_determinism(config.seed)
    train_loader, validation_loader = build_loaders(config)
    model = build_model(tuple(config.patch_size))
    optimizer = torch.optim.Adam(model.parameters(), config.learning_rate)
    for epoch in range(1, config.epochs + 1):
        model.train()
        train_loss = 0.0
        for batch in train_loader:
            images, labels = batch["image"].to(stand_in.DEVICE), batch["label"].to(stand_in.DEVICE)
            stand_in.step(config.step_seconds, training=True, drawn=(images, labels))
            optimizer.zero_grad()
            loss = model(images, labels)
            loss.backward()
            optimizer.step()
            train_loss += loss.item() / len(train_loader)
        model.eval()
        validation_loss = 0.0
        with torch.no_grad():
            for batch in validation_loader:
                images, labels = batch["image"].to(stand_in.DEVICE), batch["label"].to(stand_in.DEVICE)
                stand_in.step(config.step_seconds / 3, training=False, fixed=(images, labels))
                validation_loss += model(images, labels).item() / len(validation_loader)
        print(f"epoch {epoch}: loss {train_loss:.4f} in training, {validation_loss:.4f} in validation")


if __name__ == "__main__":
    main()
