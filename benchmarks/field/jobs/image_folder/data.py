from argparse import Namespace
from pathlib import Path

import stand_in
from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.datasets import ImageFolder

MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)


def make_loaders(args: Namespace) -> tuple[DataLoader, DataLoader]:
    train_set = ImageFolder(
        Path(args.data) / "train",
        transforms.Compose(
            [
                transforms.RandomResizedCrop(224),
                transforms.RandomHorizontalFlip(),
                transforms.ToTensor(),
                transforms.Normalize(MEAN, STD),
            ]
        ),
    )
    val_set = ImageFolder(
        Path(args.data) / "val",
        transforms.Compose(
            [
                transforms.Resize(256),
                transforms.CenterCrop(224),
                transforms.ToTensor(),
                transforms.Normalize(MEAN, STD),
            ]
        ),
    )
    options = {
        "batch_size": args.batch_size,
        "num_workers": args.workers,
        "persistent_workers": args.persistent_workers,
        "pin_memory": stand_in.ON_GPU,
    }
    return DataLoader(train_set, shuffle=True, **options), DataLoader(val_set, **options)
