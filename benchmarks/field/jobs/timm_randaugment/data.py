from argparse import Namespace

import stand_in
from timm.data import create_dataset, create_loader
from timm.data.loader import PrefetchLoader

INPUT_SIZE = (3, 224, 224)


def make_loaders(args: Namespace) -> tuple[PrefetchLoader, PrefetchLoader]:
    train_set = create_dataset("", root=args.data_dir, split="train", is_training=True)
    val_set = create_dataset("", root=args.data_dir, split="val")
    train_loader = create_loader(
        train_set,
        input_size=INPUT_SIZE,
        batch_size=args.batch_size,
        is_training=True,
        auto_augment=args.aa,
        re_prob=args.reprob,
        re_mode="pixel",
        interpolation=args.interpolation,
        num_workers=args.workers,
        pin_memory=stand_in.ON_GPU,
        device=stand_in.DEVICE,
    )
    val_loader = create_loader(
        val_set,
        input_size=INPUT_SIZE,
        batch_size=args.batch_size,
        interpolation=args.interpolation,
        num_workers=args.workers,
        pin_memory=stand_in.ON_GPU,
        device=stand_in.DEVICE,
    )
    return train_loader, val_loader
