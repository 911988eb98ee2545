"""Writes JPEGs of ImageNet's sizes, with a folder for each class."""

import sys
from pathlib import Path

from samples.photos import write_image_folder

if __name__ == "__main__":
    folder = Path(sys.argv[1])
    write_image_folder(folder / "train", 2048, seed=0)
    write_image_folder(folder / "val", 256, seed=1)
