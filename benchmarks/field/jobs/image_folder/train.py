"""Trains a ResNet-18 on a folder of photos."""

import argparse
from pathlib import Path

import stand_in
import tomllib
import torch
from data import make_loaders
from torch import nn
from torch.utils.data import DataLoader
from torchvision.models import resnet18


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data")
    parser.add_argument("--epochs", type=int)
    parser.add_argument("-j", "--workers", type=int)
    parser.add_argument("--persistent-workers", action="store_true")
    parser.set_defaults(**tomllib.loads(Path(__file__).with_name("config.toml").read_text()))
    return parser.parse_args()


def train_one_epoch(
    model: nn.Module, loader: DataLoader, optimizer: torch.optim.Optimizer, args: argparse.Namespace
) -> float:
    model.train()
    for images, labels in loader:
        images = images.to(stand_in.DEVICE, non_blocking=True)
        labels = labels.to(stand_in.DEVICE, non_blocking=True)
        loss = nn.functional.cross_entropy(model(images), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        stand_in.step(args.step_seconds, training=True, drawn=(images,), fixed=(labels,))
    return loss.item()


@torch.no_grad()
def validate(model: nn.Module, loader: DataLoader, args: argparse.Namespace) -> float:
    model.eval()
    correct = 0
    for images, labels in loader:
        images = images.to(stand_in.DEVICE, non_blocking=True)
        labels = labels.to(stand_in.DEVICE, non_blocking=True)
        correct += (model(images).argmax(1) == labels).sum().item()
        stand_in.step(args.validation_step_seconds, training=False, fixed=(images, labels))
    return correct / len(loader.dataset)


def main() -> None:
    args = parse_args()
    torch.manual_seed(args.seed)
    train_loader, val_loader = make_loaders(args)
    classes = len(train_loader.dataset.classes)
    model = resnet18(num_classes=classes) if stand_in.ON_GPU else stand_in.TinyClassifier(classes)
    model.to(stand_in.DEVICE)
    optimizer = torch.optim.SGD(model.parameters(), args.learning_rate, momentum=0.9, weight_decay=1e-4)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, step_size=30)
    for epoch in range(args.epochs):
        loss = train_one_epoch(model, train_loader, optimizer, args)
        accuracy = validate(model, val_loader, args)
        scheduler.step()
        print(f"epoch {epoch}: loss {loss:.3f}, accuracy {accuracy:.1%}")


if __name__ == "__main__":
    main()
