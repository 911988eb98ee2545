"""Writes JPEGs of ImageNet's sizes, with a folder for each class."""

import sys
from pathlib import Path

from samples.photos import write_image_folder

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    write_image_folder(folder / "train", 1792, seed=2)
    write_image_folder(folder / "val", 256, seed=3)
