"""Writes H.264 videos of a camera that pans over a picture, as FOLDER/SPLIT/CLASS/NUMBER.mp4."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import av
import numpy as np
from samples.photos import photo

VIDEOS = {"train": 32, "val": 16}
CLASSES = 4
WIDTH, HEIGHT, FRAMES = 340, 256, 96
PAN = 48
SUBJECT = 96


def write_video(path: Path, seed: int) -> None:
    scene = np.asarray(photo(2 * seed, WIDTH + 2 * PAN, HEIGHT + 2 * PAN))
    subject = np.asarray(photo(2 * seed + 1, SUBJECT, SUBJECT))
    speeds = np.random.default_rng(seed).uniform(0.02, 0.08, 4)
    reach = np.array([2 * PAN, 2 * PAN, WIDTH - SUBJECT, HEIGHT - SUBJECT])
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as container:
        # With one thread, the encoder writes the same bytes on any number of CPUs.
        options = {"preset": "veryfast", "crf": "20", "g": "48", "threads": "1"}
        stream = container.add_stream("libx264", rate=30, options=options)
        stream.width, stream.height, stream.pix_fmt = WIDTH, HEIGHT, "yuv420p"
        for number in range(FRAMES):
            left, top, x, y = (reach * (1 + np.sin(speeds * number)) / 2).astype(int)
            pixels = scene[top : top + HEIGHT, left : left + WIDTH].copy()
            pixels[y : y + SUBJECT, x : x + SUBJECT] = subject
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(stream.encode())


def main(folder: Path) -> None:
    paths = [
        folder / split / f"class_{number % CLASSES}" / f"{number:04d}.mp4"
        for split, count in VIDEOS.items()
        for number in range(count)
    ]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write_video, paths, range(len(paths))))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
