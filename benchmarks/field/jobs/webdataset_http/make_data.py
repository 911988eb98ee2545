"""Writes tar shards of JPEGs and their classes to the given folder."""

import io
import sys
from pathlib import Path

import webdataset as wds
from samples.photos import photo

SHARDS = {"train": 24, "val": 4}
SAMPLES_PER_SHARD = 32
CLASSES = 100


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    first = 0
    for split, shards in SHARDS.items():
        numbers = range(first, first + shards * SAMPLES_PER_SHARD)
        first = numbers.stop
        with wds.ShardWriter(
            str(folder / f"{split}-%04d.tar"), maxcount=SAMPLES_PER_SHARD, verbose=0
        ) as sink:
            for number in numbers:
                jpeg = io.BytesIO()
                photo(number, 320, 240).save(jpeg, "JPEG", quality=92)
                sink.write({"__key__": f"{number:07d}", "jpg": jpeg.getvalue(), "cls": number % CLASSES})


if __name__ == "__main__":
    main(Path(sys.argv[1]))
