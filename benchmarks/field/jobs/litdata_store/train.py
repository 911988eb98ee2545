"""Trains an image classifier on chunks that litdata streams from S3."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

import hydra
import stand_in
import torch
import torchvision
from data import make_loader
from omegaconf import DictConfig
from torch import nn


def train_epoch(model: nn.Module, loader: Iterable, optimizer: torch.optim.Optimizer, seconds: float) -> None:
    model.train()
    for images, labels in loader:
        images, labels = images.to(stand_in.DEVICE), labels.to(stand_in.DEVICE)
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()
        stand_in.step(seconds, training=True, drawn=(images,), fixed=(labels,))


@torch.no_grad()
def validate(model: nn.Module, loader: Iterable, seconds: float) -> float:
    model.eval()
    correct = seen = 0
    for images, labels in loader:
        images, labels = images.to(stand_in.DEVICE), labels.to(stand_in.DEVICE)
        correct += (model(images).argmax(1) == labels).sum().item()
        seen += len(labels)
        stand_in.step(seconds, training=False, fixed=(images, labels))
    return correct / seen


@hydra.main(config_path=".", config_name="config", version_base="1.3")
def main(config: DictConfig) -> None:
    torch.manual_seed(config.seed)
    if stand_in.ON_GPU:
        model = torchvision.models.resnet50(num_classes=config.data.classes).to(stand_in.DEVICE)
    else:
        model = stand_in.TinyClassifier(config.data.classes)
    optimizer = torch.optim.SGD(model.parameters(), config.learning_rate, momentum=0.9)
    # Each run has a cache of its own, since a killed run leaves chunks and locks behind.
    with tempfile.TemporaryDirectory(prefix="chunks-", dir=Path.cwd(), ignore_cleanup_errors=True) as cache:
        train_loader = make_loader(config, "train", Path(cache))
        val_loader = make_loader(config, "val", Path(cache))
        for epoch in range(config.epochs):
            train_epoch(model, train_loader, optimizer, config.step_seconds.train)
            accuracy = validate(model, val_loader, config.step_seconds.val)
            print(f"epoch {epoch + 1}: accuracy {accuracy:.3f}")


if __name__ == "__main__":
    main()
