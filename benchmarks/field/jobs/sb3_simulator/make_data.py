"""Writes the simulator's arenas to the given folder. Each is a table of obstacles: x, y and radius."""

import sys
from pathlib import Path

import numpy as np

ARENAS = {"train": 200, "eval": 20}
OBSTACLES = 40


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    for split, count in ARENAS.items():
        np.save(folder / f"{split}.npy", rng.uniform((-10, -10, 0.2), (10, 10, 0.8), (count, OBSTACLES, 3)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
