"""Seeded pictures that cost about as much to decode as photographs do."""

from pathlib import Path

import numpy as np
from PIL import Image

# Each layer of detail: the width of its blobs in pixels, and its weight against the coarser layers.
DETAIL = ((24, 0.3), (5, 0.15))
GRAIN = 5
# Painting costs far more than encoding, so several files are cut from each canvas.
FILES_PER_CANVAS = 16


def photo(seed: int, width: int, height: int) -> Image.Image:
    """Returns an RGB picture with smooth areas, finer texture and some grain."""
    rng = np.random.default_rng(seed)

    def blobs(columns: int, rows: int) -> Image.Image:
        colours = rng.integers(0, 256, (rows, columns, 3), dtype=np.uint8)
        return Image.fromarray(colours).resize((width, height), Image.Resampling.BILINEAR)

    picture = blobs(4, 3)
    for size, weight in DETAIL:
        picture = Image.blend(picture, blobs(width // size + 2, height // size + 2), weight)
    grain = rng.integers(-GRAIN, GRAIN + 1, (height, width, 1), dtype=np.int16)
    return Image.fromarray((np.asarray(picture) + grain).clip(0, 255).astype(np.uint8))


def write_image_folder(
    folder: Path, count: int, *, classes: int = 10, seed: int = 0, size: tuple[int, int] = (500, 375)
) -> None:
    """Writes `count` JPEGs as FOLDER/CLASS/NUMBER.jpg. Give each split a seed of its own.

    As in ImageNet, the sizes vary around `size`, and a quarter of the pictures are turned on their side.
    """
    rng = np.random.default_rng(seed)
    canvas_side = round(max(size) * 1.3)
    for number in range(count):
        if number % FILES_PER_CANVAS == 0:
            canvas = photo(int(rng.integers(2**63)), canvas_side, canvas_side)
        width, height = (round(side * rng.uniform(0.85, 1.15)) for side in size)
        if rng.random() < 0.25:
            width, height = height, width
        path = folder / f"class_{number % classes:03d}" / f"{number:06d}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        left, top = int(rng.integers(canvas_side - width)), int(rng.integers(canvas_side - height))
        canvas.crop((left, top, left + width, top + height)).save(path, quality=92)
