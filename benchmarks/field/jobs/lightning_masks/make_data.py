"""Writes frames of CamVid's size as PNGs, each with a PNG mask of class numbers."""

import sys
from pathlib import Path

import numpy as np
from PIL import Image
from samples.photos import photo

WIDTH, HEIGHT, CLASSES = 480, 360, 12
SEEDS = {"train": range(288), "val": range(288, 360)}


def mask(seed: int) -> Image.Image:
    """Returns the bands of a smooth random surface, which are regions with curved borders."""
    heights = np.random.default_rng(seed).integers(0, 256, (4, 5), dtype=np.uint8)
    surface = Image.fromarray(heights).resize((WIDTH, HEIGHT), Image.Resampling.BICUBIC)
    return surface.point(lambda height: height * CLASSES // 256)


def main(folder: Path) -> None:
    for split, seeds in SEEDS.items():
        for kind in ("images", "masks"):
            (folder / split / kind).mkdir(parents=True, exist_ok=True)
        for seed in seeds:
            photo(seed, WIDTH, HEIGHT).save(folder / split / "images" / f"{seed:04d}.png", compress_level=1)
            mask(seed).save(folder / split / "masks" / f"{seed:04d}.png")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
