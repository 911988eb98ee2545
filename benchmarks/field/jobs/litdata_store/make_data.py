"""Writes a bucket of litdata chunks, with JPEGs and their classes, and the store's certificate."""

import io
import sys
from pathlib import Path

from litdata.streaming import Cache
from litdata.types import Jpeg
from samples.photos import photo
from samples.store import write_certificate

CHUNKS = {"train": 24, "val": 6}
SAMPLES_PER_CHUNK = 32
CLASSES = 100


def main(folder: Path) -> None:
    first = 0
    for split, chunks in CHUNKS.items():
        destination = folder.resolve() / "photos" / split
        destination.mkdir(parents=True, exist_ok=True)
        # This is the writer behind litdata.optimize, whose processes would take longer to start than to work.
        writer = Cache(str(destination), chunk_size=SAMPLES_PER_CHUNK)
        for index in range(chunks * SAMPLES_PER_CHUNK):
            number = first + index
            jpeg = io.BytesIO()
            photo(number, 320, 240).save(jpeg, "JPEG", quality=92)
            writer[index] = {
                "image": Jpeg(bytes=jpeg.getvalue(), max_quality=None),
                "label": number % CLASSES,
            }
        writer.done()
        writer.merge()
        first += chunks * SAMPLES_PER_CHUNK
    write_certificate(folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
