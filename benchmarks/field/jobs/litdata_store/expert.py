"""The same bits as train.py, with the downloads hidden. Every epoch downloads every chunk.

Each worker keeps one S3 client, and downloads its next chunks into memory, in several ranges at once. Batches
travel as uint8, and a thread normalises them and starts the next pass early. litdata's `max_pre_download` is
of no use here, since litdata sets it anew from the size of the chunks and of the cache.
"""

import functools
import queue
import struct
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import boto3
import data
import hydra
import stand_in
import torch
import train
from botocore.config import Config
from litdata.streaming.sampler import ChunkedIndex
from omegaconf import DictConfig
from torchvision.transforms import v2

CHUNKS_AHEAD = 2
RANGES_PER_CHUNK = 3
CONNECTIONS = (CHUNKS_AHEAD + 1) * RANGES_PER_CHUNK
BATCHES_AHEAD = 8

plain_transform = data.make_transform


class PhotosInMemory(data.Photos):
    """Takes litdata's order of chunks and samples, and replaces its downloads and its cache on disk."""

    @functools.cached_property
    def client(self) -> Any:
        return boto3.client("s3", config=Config(max_pool_connections=CONNECTIONS), **self.storage_options)

    @functools.cached_property
    def pool(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(CONNECTIONS)

    def start_download(self, chunk_index: int) -> list[Future]:
        client, address = self.client, urlsplit(self.input_dir.url)
        chunk = self.cache._reader.config._chunks[chunk_index]
        key = f"{address.path.strip('/')}/{chunk['filename']}"

        def get(span: str) -> bytes:
            return client.get_object(Bucket=address.netloc, Key=key, Range=f"bytes={span}")["Body"].read()

        size = chunk["chunk_bytes"] // RANGES_PER_CHUNK
        spans = [f"{part * size}-{(part + 1) * size - 1}" for part in range(RANGES_PER_CHUNK - 1)]
        return [self.pool.submit(get, span) for span in (*spans, f"{(RANGES_PER_CHUNK - 1) * size}-")]

    def download_in_order(self) -> Iterator[tuple[int, bytes]]:
        downloads = [self.start_download(index) for index in self.worker_chunks[:CHUNKS_AHEAD]]
        for position, index in enumerate(self.worker_chunks):
            if position + CHUNKS_AHEAD < len(self.worker_chunks):
                downloads.append(self.start_download(self.worker_chunks[position + CHUNKS_AHEAD]))
            yield index, b"".join(part.result() for part in downloads.pop(0))

    def __iter__(self) -> "PhotosInMemory":
        super().__iter__()
        self.chunks, self.chunk_index = self.download_in_order(), None
        return self

    def __getitem__(self, index: ChunkedIndex) -> tuple[torch.Tensor, int]:
        while index.chunk_index != self.chunk_index:
            self.chunk_index, self.chunk = next(self.chunks)
        reader = self.cache._reader
        _, first, _ = reader.config.get_chunk_meta(index.chunk_index)
        # A chunk begins with its number of samples and their offsets, as 32-bit integers.
        start, stop = struct.unpack_from("<II", self.chunk, 4 * (1 + index.index - first))
        sample = reader._item_loader.load_item_from_bytes(self.chunk[start:stop], index.chunk_index)
        return self.image_transform(sample["image"]), sample["label"]


def make_transform(size: int, training: bool) -> v2.Compose:
    return v2.Compose(plain_transform(size, training).transforms[:-2])


class LoaderAhead:
    """Finishes batches in a thread, which starts each epoch as soon as it has read the one before."""

    def __init__(self, config: DictConfig, split: str, cache: Path) -> None:
        self.batches = self.all_epochs(data.make_loader(config, split, cache), config.epochs)
        self.ready: queue.Queue = queue.Queue(BATCHES_AHEAD)
        self.thread = threading.Thread(target=self.fill, daemon=True)

    @staticmethod
    def all_epochs(loader: Iterable, epochs: int) -> Iterator[tuple | None]:
        mean, std = torch.tensor([data.MEAN, data.STD]).to(stand_in.DEVICE)[..., None, None]
        for _ in range(epochs):
            for images, labels in loader:
                yield images.to(stand_in.DEVICE).float().mul_(1 / 255).sub_(mean).div_(std), labels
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


@hydra.main(config_path=".", config_name="config", version_base="1.3")
def main(config: DictConfig) -> None:
    if not (config.loader.num_workers and config.loader.persistent_workers):
        raise SystemExit("Starting epochs early keeps the seeds only with persistent workers.")
    torch.set_num_threads(1)
    data.Photos, data.make_transform, train.make_loader = PhotosInMemory, make_transform, LoaderAhead
    train.main(config)


if __name__ == "__main__":
    main()
