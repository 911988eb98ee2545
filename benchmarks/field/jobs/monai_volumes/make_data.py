"""Writes small CT scans, each with the mask of one organ, as compressed NIfTI files."""

import sys
from pathlib import Path

import nibabel
import numpy as np
from scipy import ndimage

SCANS = {"train": 40, "validation": 8}
WIDTH = 112


def scan(rng: np.random.Generator) -> tuple[nibabel.Nifti1Image, nibabel.Nifti1Image]:
    """Returns a body in air, in Hounsfield units, and the mask. Slices and their spacing vary by scan."""
    shape = (WIDTH, WIDTH, int(rng.integers(36, 49)))
    x, y, z = np.meshgrid(*(np.linspace(-1, 1, side) for side in shape), indexing="ij", sparse=True)
    tissue = ndimage.gaussian_filter(rng.normal(size=shape), 3)
    at_x, at_y, at_z = rng.uniform(-0.3, 0.3, 3)
    organ = (x - at_x) ** 2 + (y - at_y) ** 2 + (z - at_z) ** 2 < rng.uniform(0.06, 0.12)
    body = 40 + 50 * tissue / tissue.std() + 70 * organ
    voxels = np.where((x / 0.95) ** 2 + (y / 0.8) ** 2 < 1, body, -1000) + rng.normal(0, 12, shape)
    pitch = rng.uniform(1.2, 1.5)
    affine = np.diag([-pitch, -pitch, 3.0, 1.0])
    return (
        nibabel.Nifti1Image(voxels.astype(np.int16), affine),
        nibabel.Nifti1Image(organ.astype(np.uint8), affine),
    )


def main(folder: Path) -> None:
    rng = np.random.default_rng(0)
    for split, count in SCANS.items():
        for number in range(count):
            for kind, volume in zip(("images", "labels"), scan(rng), strict=True):
                (folder / split / kind).mkdir(parents=True, exist_ok=True)
                nibabel.save(volume, folder / split / kind / f"scan_{number:03d}.nii.gz")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
