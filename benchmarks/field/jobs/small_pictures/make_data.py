"""Writes 50,000 training and 10,000 test pictures as CIFAR-10's pickled batches."""

import pickle
import sys
from pathlib import Path

import numpy as np
from samples.photos import photo

BATCHES = [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]
TILES = 100  # Each batch is one photo, cut into TILES x TILES pictures.


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for seed, name in enumerate(BATCHES):
        sheet = np.asarray(photo(seed, TILES * 32, TILES * 32)).reshape(TILES, 32, TILES, 32, 3)
        rows = sheet.transpose(0, 2, 4, 1, 3).reshape(TILES**2, -1)
        labels = np.random.default_rng(seed).integers(10, size=len(rows)).tolist()
        (folder / name).write_bytes(pickle.dumps({"data": rows, "labels": labels}))
    names = [f"class_{number}" for number in range(10)]
    (folder / "batches.meta").write_bytes(pickle.dumps({"label_names": names}))


if __name__ == "__main__":
    main(Path(sys.argv[1]) / "cifar-10-batches-py")
