"""Writes JPEGs and their labels into Parquet files, as image data sets on the Hub are stored."""

import sys
import tempfile
from pathlib import Path

from datasets import ClassLabel, Dataset, Features, Image
from samples.photos import write_image_folder

PICTURES = {"train": 800, "validation": 160}
CLASSES = [f"class_{number:03d}" for number in range(10)]


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    features = Features({"image": Image(), "label": ClassLabel(names=CLASSES)})
    for seed, (split, count) in enumerate(PICTURES.items()):
        with tempfile.TemporaryDirectory(dir=folder) as loose:
            write_image_folder(Path(loose), count, classes=len(CLASSES), seed=seed)
            paths = sorted(Path(loose).glob("*/*.jpg"))
            images = [{"bytes": path.read_bytes(), "path": path.name} for path in paths]
        columns = {"image": images, "label": [CLASSES.index(path.parent.name) for path in paths]}
        Dataset.from_dict(columns, features).to_parquet(folder / f"{split}.parquet")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
