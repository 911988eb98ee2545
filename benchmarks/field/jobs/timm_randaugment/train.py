"""Trains a timm model from scratch, with RandAugment and random erasing."""

import argparse
from pathlib import Path

import stand_in
import timm
import torch
import yaml
from data import make_loaders
from timm.loss import LabelSmoothingCrossEntropy
from timm.optim import create_optimizer_v2
from timm.scheduler import CosineLRScheduler
from timm.utils import AverageMeter, accuracy, random_seed


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-c", "--config", type=Path, default=Path(__file__).with_name("config.yaml"))
    parser.add_argument("--data-dir")
    parser.add_argument("--epochs", type=int)
    parser.add_argument("-j", "--workers", type=int)
    parser.set_defaults(**yaml.safe_load(parser.parse_args().config.read_text()))
    return parser.parse_args()


def main() -> None:
    args = parse_args()
    random_seed(args.seed)
    if stand_in.ON_GPU:
        model = timm.create_model(args.model, num_classes=args.num_classes).to(stand_in.DEVICE)
    else:
        model = stand_in.TinyClassifier(args.num_classes)
    train_loader, val_loader = make_loaders(args)
    optimizer = create_optimizer_v2(model, "adamw", lr=args.lr, weight_decay=0.05)
    scheduler = CosineLRScheduler(optimizer, t_initial=args.epochs, warmup_t=5, warmup_lr_init=1e-6)
    criterion = LabelSmoothingCrossEntropy()

    for epoch in range(args.epochs):
        model.train()
        for images, labels in train_loader:
            loss = criterion(model(images), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            stand_in.step(args.step_seconds, training=True, drawn=(images,), fixed=(labels,))
        scheduler.step(epoch + 1)

        model.eval()
        top1 = AverageMeter()
        with torch.no_grad():
            for images, labels in val_loader:
                top1.update(accuracy(model(images), labels)[0].item(), len(labels))
                stand_in.step(args.validation_step_seconds, training=False, fixed=(images, labels))
        print(f"epoch {epoch}: loss {loss.item():.3f}, top-1 {top1.avg:.1f}%")


if __name__ == "__main__":
    main()
