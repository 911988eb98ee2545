"""Streams of labelled pictures from tar shards."""

from argparse import Namespace

import webdataset as wds
from torchvision import transforms

MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)


def make_transform(size: int, training: bool) -> transforms.Compose:
    if training:
        framing = [transforms.RandomResizedCrop(size), transforms.RandomHorizontalFlip()]
    else:
        framing = [transforms.Resize(size * 8 // 7), transforms.CenterCrop(size)]
    return transforms.Compose([*framing, transforms.ToTensor(), transforms.Normalize(MEAN, STD)])


def make_dataset(config: Namespace, training: bool) -> wds.WebDataset:
    if training:
        dataset = wds.WebDataset(
            config.train_shards, shardshuffle=100, detshuffle=True, seed=config.seed, empty_check=False
        ).compose(wds.detshuffle(config.shuffle_buffer, initial=config.batch_size, seed=config.seed))
    else:
        dataset = wds.WebDataset(config.val_shards, shardshuffle=False, seed=config.seed, empty_check=False)
    return (
        dataset.decode("pil")
        .to_tuple("jpg", "cls")
        .map_tuple(make_transform(config.image_size, training), None)
        .batched(config.batch_size)
    )


def make_loader(config: Namespace, training: bool) -> wds.WebLoader:
    loader = wds.WebLoader(
        make_dataset(config, training),
        batch_size=None,
        num_workers=config.workers,
        persistent_workers=config.persistent_workers and config.workers > 0,
    )
    if not training:
        return loader
    # A worker's batch comes from one or two shards, so the samples of all workers are mixed again.
    mix = wds.detshuffle(config.shuffle_buffer, initial=config.batch_size, seed=config.seed)
    return loader.unbatched().compose(mix).batched(config.batch_size)
