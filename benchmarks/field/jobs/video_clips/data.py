"""Clips from folders of video files, with one folder for each class."""

from argparse import Namespace
from pathlib import Path

import av
import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms import v2

MEAN = (0.432, 0.395, 0.376)
STD = (0.228, 0.221, 0.217)


def count_frames(path: Path) -> int:
    with av.open(path) as container:
        return container.streams.video[0].frames


def read_frames(path: Path, numbers: range) -> torch.Tensor:
    """Returns the frames with these numbers, as uint8 of shape (time, channel, height, width)."""
    frames = []
    with av.open(path) as container:
        stream = container.streams.video[0]
        ticks_per_frame = int(1 / (stream.average_rate * stream.time_base))
        container.seek(numbers[0] * ticks_per_frame, stream=stream)
        for frame in container.decode(stream):
            if frame.pts // ticks_per_frame in numbers:
                frames.append(frame.to_ndarray(format="rgb24"))
            if len(frames) == len(numbers):
                break
    return torch.from_numpy(np.stack(frames)).permute(0, 3, 1, 2)


def make_transform(size: int, training: bool) -> v2.Compose:
    if training:
        framing = [v2.RandomResizedCrop(size, scale=(0.4, 1.0)), v2.RandomHorizontalFlip()]
    else:
        framing = [v2.Resize(size * 8 // 7), v2.CenterCrop(size)]
    return v2.Compose([*framing, v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)])


class Clips(Dataset):
    """Clips that start at random for training, and at even distances for validation."""

    def __init__(self, config: Namespace, training: bool) -> None:
        folders = sorted((config.data / ("train" if training else "val")).iterdir())
        self.videos = [
            (path, count_frames(path), label)
            for label, folder in enumerate(folders)
            for path in sorted(folder.glob("*.mp4"))
        ]
        self.training = training
        self.clips_per_video = config.train_clips_per_video if training else config.val_clips_per_video
        self.stride = config.frame_stride
        self.span = (config.clip_frames - 1) * config.frame_stride + 1
        self.transform = make_transform(config.crop_size, training)

    def __len__(self) -> int:
        return len(self.videos) * self.clips_per_video

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        video, place = divmod(index, self.clips_per_video)
        path, frames, label = self.videos[video]
        starts = frames - self.span + 1
        if self.training:
            start = int(torch.randint(starts, ()))
        else:
            start = starts * (place + 1) // (self.clips_per_video + 1)
        clip = self.transform(read_frames(path, range(start, start + self.span, self.stride)))
        return clip.transpose(0, 1), label


def make_loader(config: Namespace, training: bool) -> DataLoader:
    return DataLoader(
        Clips(config, training),
        batch_size=config.batch_size,
        shuffle=training,
        num_workers=config.workers,
        persistent_workers=config.persistent_workers and config.workers > 0,
    )
