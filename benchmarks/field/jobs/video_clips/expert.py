"""The same bits as train.py, with less decoding.

It skips the frames that the clip does not show and no other frame refers to, decodes nothing to open a file,
and gives FFmpeg one thread. Clips travel as uint8 and are normalised by the batch, and the validation clips
are kept. Training frames are not kept, since those of the real data set fit no machine. Encoding the videos
again, smaller or with more key frames, is the usual cure, but it changes the pixels.
"""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import av
import data
import numpy as np
import stand_in
import torch
import train
from torchvision.transforms import v2

plain_transform = data.make_transform


def read_frames(path: Path, numbers: range) -> torch.Tensor:
    # Opening a file would decode its first frame, only to learn about the stream.
    with av.open(path, options={"skip_frame": "all"}) as container:
        stream = container.streams.video[0]
        decoder = av.CodecContext.create(stream.codec_context.name, "r")
        decoder.extradata, decoder.thread_count = stream.codec_context.extradata, 1
        ticks_per_frame = int(1 / (stream.average_rate * stream.time_base))
        container.seek(numbers[0] * ticks_per_frame, stream=stream)
        frames, missing = [], set(numbers)
        for packet in container.demux(stream):
            number = packet.pts // ticks_per_frame
            decoder.skip_frame = "DEFAULT" if number in missing else "NONREF"
            frames += [frame for frame in decoder.decode(packet) if frame.pts // ticks_per_frame in numbers]
            missing.discard(number)
            if not missing:
                break
        frames += [frame for frame in decoder.decode(None) if frame.pts // ticks_per_frame in numbers]
    pixels = np.stack([frame.to_ndarray(format="rgb24", threads=1) for frame in frames])
    return torch.from_numpy(pixels).permute(0, 3, 1, 2)


def make_transform(size: int, training: bool) -> v2.Compose:
    return v2.Compose(plain_transform(size, training).transforms[:-2])


class Loader:
    """Starts each training epoch ahead of the validation before it, and keeps the validation clips."""

    def __init__(self, config: Namespace, training: bool) -> None:
        self.loader = data.make_loader(config, training)
        self.training = training
        self.mean, self.std = torch.tensor([data.MEAN, data.STD]).to(stand_in.DEVICE)[..., None, None, None]
        self.epoch, self.epochs = 0, config.epochs
        self.started: Iterator | None = None
        self.kept: list[tuple[torch.Tensor, torch.Tensor]] = []

    def training_batches(self) -> Iterator:
        yield from self.loader if self.started is None else self.started
        self.epoch += 1
        # The first validation draws its loader's seed, which has to come before the second shuffle.
        self.started = iter(self.loader) if 1 < self.epoch < self.epochs else None

    def validation_batches(self) -> Iterator:
        if not self.kept:
            # A batch from a worker would hold a file descriptor for as long as it is kept.
            self.kept = [(clips.clone(), labels.clone()) for clips, labels in self.loader]
        return iter(self.kept)

    def __iter__(self) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        for clips, labels in self.training_batches() if self.training else self.validation_batches():
            yield clips.to(stand_in.DEVICE).float().mul_(1 / 255).sub_(self.mean).div_(self.std), labels


if __name__ == "__main__":
    config = train.read_config()
    if not (config.workers and config.persistent_workers):
        raise SystemExit("Keeping the validation clips keeps the seeds only with --persistent-workers.")
    data.read_frames, data.make_transform, train.make_loader = read_frames, make_transform, Loader
    train.main()
