"""Trains a ResNet-18 on CIFAR-10."""

import argparse
from pathlib import Path

import stand_in
import torch
import yaml
from data import make_loaders
from torch.nn.functional import cross_entropy
from torchvision.models import resnet18


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data")
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--persistent-workers", action="store_true")
    parser.set_defaults(**yaml.safe_load(Path(__file__).with_name("config.yaml").read_text()))
    return parser.parse_args()


def main() -> None:
    args = parse_args()
    torch.manual_seed(args.seed)
    train_loader, test_loader = make_loaders(args)
    model = resnet18(num_classes=10) if stand_in.ON_GPU else stand_in.TinyClassifier(10)
    model.to(stand_in.DEVICE)
    optimizer = torch.optim.SGD(model.parameters(), args.learning_rate, momentum=0.9, weight_decay=5e-4)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, args.epochs)

    for epoch in range(args.epochs):
        model.train()
        for images, labels in train_loader:
            images, labels = images.to(stand_in.DEVICE), labels.to(stand_in.DEVICE)
            optimizer.zero_grad()
            loss = cross_entropy(model(images), labels)
            loss.backward()
            optimizer.step()
            stand_in.step(args.step_seconds, training=True, drawn=(images,), fixed=(labels,))
        scheduler.step()

        model.eval()
        correct = 0
        with torch.no_grad():
            for images, labels in test_loader:
                images, labels = images.to(stand_in.DEVICE), labels.to(stand_in.DEVICE)
                correct += (model(images).argmax(1) == labels).sum().item()
                stand_in.step(args.validation_step_seconds, training=False, fixed=(images, labels))
        print(f"epoch {epoch}: loss {loss.item():.3f}, accuracy {correct / len(test_loader.dataset):.1%}")


if __name__ == "__main__":
    main()
