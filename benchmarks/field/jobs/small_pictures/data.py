from argparse import Namespace

import stand_in
from torch.utils.data import DataLoader
from torchvision import datasets, transforms

MEAN = (0.4914, 0.4822, 0.4465)
STD = (0.2470, 0.2435, 0.2616)


class GeneratedCIFAR10(datasets.CIFAR10):
    """CIFAR10 without its checksums, which only the published files can match."""

    train_list = tuple((name, None) for name, _ in datasets.CIFAR10.train_list)
    test_list = tuple((name, None) for name, _ in datasets.CIFAR10.test_list)
    meta = datasets.CIFAR10.meta | {"md5": None}


def make_loaders(args: Namespace) -> tuple[DataLoader, DataLoader]:
    train_transform = transforms.Compose(
        [
            transforms.RandomCrop(32, padding=4),
            transforms.RandomHorizontalFlip(),
            transforms.ToTensor(),
            transforms.Normalize(MEAN, STD),
        ]
    )
    test_transform = transforms.Compose([transforms.ToTensor(), transforms.Normalize(MEAN, STD)])
    train_set = GeneratedCIFAR10(args.data, train=True, transform=train_transform)
    test_set = GeneratedCIFAR10(args.data, train=False, transform=test_transform)
    train_loader = DataLoader(
        train_set,
        batch_size=args.batch_size,
        shuffle=True,
        num_workers=args.workers,
        persistent_workers=args.persistent_workers,
        pin_memory=stand_in.ON_GPU,
    )
    test_loader = DataLoader(
        test_set,
        batch_size=args.batch_size,
        num_workers=args.workers,
        persistent_workers=args.persistent_workers,
        pin_memory=stand_in.ON_GPU,
    )
    return train_loader, test_loader
