"""Trains an action classifier on random clips that PyAV decodes from video files."""

import argparse
from collections.abc import Iterable
from pathlib import Path

import stand_in
import tomllib
import torch
import torchvision
from data import make_loader
from torch import nn


def read_config() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--persistent-workers", action="store_true")
    parser.set_defaults(**tomllib.loads(Path(__file__).with_name("config.toml").read_text()))
    return parser.parse_args()


def train_epoch(model: nn.Module, loader: Iterable, optimizer: torch.optim.Optimizer, seconds: float) -> None:
    model.train()
    for clips, labels in loader:
        clips, labels = clips.to(stand_in.DEVICE), labels.to(stand_in.DEVICE)
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(clips), labels).backward()
        optimizer.step()
        stand_in.step(seconds, training=True, drawn=(clips,), fixed=(labels,))


@torch.no_grad()
def validate(model: nn.Module, loader: Iterable, seconds: float) -> float:
    model.eval()
    correct = seen = 0
    for clips, labels in loader:
        clips, labels = clips.to(stand_in.DEVICE), labels.to(stand_in.DEVICE)
        correct += (model(clips).argmax(1) == labels).sum().item()
        seen += len(labels)
        stand_in.step(seconds, training=False, fixed=(clips, labels))
    return correct / seen


def main() -> None:
    config = read_config()
    torch.manual_seed(config.seed)
    if stand_in.ON_GPU:
        model = torchvision.models.video.r2plus1d_18(num_classes=config.classes).to(stand_in.DEVICE)
    else:
        model = stand_in.TinyClassifier(config.classes)
    optimizer = torch.optim.SGD(model.parameters(), config.learning_rate, momentum=0.9)
    train_loader = make_loader(config, training=True)
    val_loader = make_loader(config, training=False)
    for epoch in range(config.epochs):
        train_epoch(model, train_loader, optimizer, config.train_step_seconds)
        accuracy = validate(model, val_loader, config.val_step_seconds)
        print(f"epoch {epoch + 1}: accuracy {accuracy:.3f}")


if __name__ == "__main__":
    main()
