"""Writes JPEGs of about 720p, each with a text file of boxes in YOLO's format."""

import sys
from pathlib import Path

import numpy as np
import yaml
from samples.photos import write_image_folder

CLASSES = 8


def main(folder: Path) -> None:
    rng = np.random.default_rng(0)
    for seed, (split, count) in enumerate({"train": 576, "val": 96}.items()):
        write_image_folder(folder / "images" / split, count, classes=1, seed=seed, size=(1280, 720))
    for image in sorted((folder / "images").rglob("*.jpg")):
        lines = []
        for _ in range(rng.integers(1, 14)):
            size = rng.uniform(0.04, 0.4, 2)
            box = " ".join(f"{value:.6f}" for value in (*rng.uniform(size / 2, 1 - size / 2), *size))
            lines.append(f"{rng.integers(CLASSES)} {box}\n")
        path = folder / "labels" / image.relative_to(folder / "images").with_suffix(".txt")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(lines))
    description = {"train": "images/train", "val": "images/val", "nc": CLASSES}
    (folder / "data.yaml").write_text(yaml.safe_dump(description))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
