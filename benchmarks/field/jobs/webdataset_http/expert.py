"""The same bits as train.py, with the downloads hidden. Every epoch downloads every shard.

Each worker downloads three shards at once in threads, where webdataset starts curl for each in turn.
Pictures travel as uint8, and a thread mixes and normalises the batches. That thread starts the next pass
early, so that neither training nor validation begins with a wait. webdataset's own cure, `cache_dir`, is of
no use for data that does not fit the disk.
"""

import io
import queue
import threading
from argparse import Namespace
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from urllib.parse import urlsplit

import data
import numpy as np
import stand_in
import torch
import train
import webdataset as wds
from PIL import Image
from torchvision import transforms
from webdataset.cache import StreamingOpen

SHARDS_IN_FLIGHT = 3
BATCHES_AHEAD = 8

plain_transform, plain_dataset = data.make_transform, data.make_dataset


def download(url: str) -> bytes:
    address = urlsplit(url)
    connection = HTTPConnection(address.netloc)
    connection.request("GET", address.path)
    with connection.getresponse() as response:
        if response.status != 200:
            raise OSError(f"{url} gave HTTP status {response.status}")
        return response.read()


def open_ahead(shards: Iterable[dict]) -> Iterator[dict]:
    urls = [shard["url"] for shard in shards]
    with ThreadPoolExecutor(SHARDS_IN_FLIGHT) as pool:
        downloads = [pool.submit(download, url) for url in urls[:SHARDS_IN_FLIGHT]]
        for position, url in enumerate(urls):
            yield {"url": url, "stream": io.BytesIO(downloads.pop(0).result())}
            if position + SHARDS_IN_FLIGHT < len(urls):
                downloads.append(pool.submit(download, urls[position + SHARDS_IN_FLIGHT]))


def to_uint8(picture: Image.Image) -> torch.Tensor:
    return torch.from_numpy(np.stack(picture.split()))


def make_transform(size: int, training: bool) -> transforms.Compose:
    return transforms.Compose([*plain_transform(size, training).transforms[:-2], to_uint8])


def make_dataset(config: Namespace, training: bool) -> wds.WebDataset:
    dataset = plain_dataset(config, training)
    dataset.pipeline = [
        open_ahead if isinstance(stage, StreamingOpen) else stage for stage in dataset.pipeline
    ]
    return dataset


class LoaderAhead:
    """Finishes batches in a thread, which starts each epoch as soon as it has read the one before."""

    def __init__(self, config: Namespace, training: bool) -> None:
        self.batches = self.all_epochs(data.make_loader(config, training), config.epochs)
        self.ready: queue.Queue = queue.Queue(BATCHES_AHEAD)
        self.thread = threading.Thread(target=self.fill, daemon=True)

    @staticmethod
    def all_epochs(loader: Iterable, epochs: int) -> Iterator[tuple | None]:
        # A GPU divides exactly by a tensor, and not by a Python number.
        scale, mean, std = torch.tensor([(255,) * 3, data.MEAN, data.STD]).to(stand_in.DEVICE)[
            ..., None, None
        ]
        for _ in range(epochs):
            for images, labels in loader:
                yield images.to(stand_in.DEVICE).float().div_(scale).sub_(mean).div_(std), labels
            yield None

    def fill(self) -> None:
        try:
            for batch in self.batches:
                self.ready.put(batch)
        except Exception as error:
            self.ready.put(error)

    def __iter__(self) -> Iterator[tuple]:
        if self.thread.ident is None:
            # The workers start in the main thread, and draw their seeds when they do in train.py.
            self.ready.put(next(self.batches))
            self.thread.start()
        while (batch := self.ready.get()) is not None:
            if isinstance(batch, Exception):
                raise batch
            yield batch


if __name__ == "__main__":
    config = train.read_config()
    if not (config.workers and config.persistent_workers):
        raise SystemExit("Starting epochs early keeps the seeds only with --persistent-workers.")
    torch.set_num_threads(1)
    data.make_transform, data.make_dataset, train.make_loader = make_transform, make_dataset, LoaderAhead
    train.main()
