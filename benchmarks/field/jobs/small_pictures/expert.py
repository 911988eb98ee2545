"""Keeps the padded pictures on the device, and crops, flips and normalises a whole batch at once.

No worker starts. The generator of each worker is played back here, so the draws stay the same. Without a GPU,
a thread makes the next batch during the step, in buffers that are reused. Validation is made once.
The step is then the limit. Gathering the crops with torch on a CPU took twice as long as with NumPy.
"""

from argparse import Namespace
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import data
import stand_in
import torch
import train
from torch.utils.data import DataLoader

Batch = tuple[torch.Tensor, torch.Tensor]
SIDE, PADDING = 32, 4
SHIFTS = 2 * PADDING + 1


class Resident:
    """Holds the data on the device, and makes the draw that a DataLoader makes for its workers."""

    def __init__(self, loader: DataLoader) -> None:
        self.loader, self.dataset = loader, loader.dataset
        self.pixels = torch.from_numpy(self.dataset.data).permute(0, 3, 1, 2).to(stand_in.DEVICE)
        self.labels = torch.tensor(self.dataset.targets, device=stand_in.DEVICE)
        # CUDA would multiply by the reciprocal of a plain number, which rounds differently.
        self.white, self.mean, self.std = (
            torch.tensor(values, device=stand_in.DEVICE).view(-1, 1, 1)
            for values in (255.0, data.MEAN, data.STD)
        )
        self.generators: list[torch.Generator] = []

    def seed_workers(self) -> None:
        if self.generators and self.loader.persistent_workers:
            return
        seed = int(torch.empty((), dtype=torch.int64).random_())
        workers = [torch.Generator().manual_seed(seed + worker) for worker in range(self.loader.num_workers)]
        self.generators = workers or [torch.default_generator]

    def normalise(self, pixels: torch.Tensor, out: torch.Tensor) -> torch.Tensor:
        return out.copy_(pixels).div_(self.white).sub_(self.mean).div_(self.std)


class Validation(Resident):
    def __init__(self, loader: DataLoader) -> None:
        super().__init__(loader)
        self.images = self.normalise(self.pixels, torch.empty(self.pixels.shape, device=stand_in.DEVICE))

    def __iter__(self) -> Iterator[Batch]:
        self.seed_workers()
        size = self.loader.batch_size
        return zip(self.images.split(size), self.labels.split(size), strict=True)


class Training(Resident):
    def __init__(self, loader: DataLoader) -> None:
        super().__init__(loader)
        padded = torch.nn.functional.pad(self.pixels, [PADDING] * 4)
        # With a mirrored copy, a flipped crop is one more window.
        windows = torch.stack([padded, padded.flip(3)]).unfold(3, SIDE, 1).unfold(4, SIDE, 1)
        self.windows = windows if stand_in.ON_GPU else windows.numpy()
        self.buffers = [
            torch.empty(loader.batch_size, 3, SIDE, SIDE, device=stand_in.DEVICE) for _ in range(2)
        ]
        self.thread = ThreadPoolExecutor(1)

    def make_batch(self, number: int, indices: list[int]) -> Batch:
        # Top, left and flip each take one 32-bit word, so the same words are read as ints and as floats.
        generator = self.generators[number % len(self.generators)]
        state = generator.get_state()
        top, left, _ = torch.randint(SHIFTS, (len(indices), 3), generator=generator).T
        generator.set_state(state)
        is_flipped = torch.rand(len(indices), 3, generator=generator)[:, 2] < 0.5
        left = torch.where(is_flipped, SHIFTS - 1 - left, left)
        crops = torch.as_tensor(self.windows[is_flipped.long(), indices, :, top, left])
        return self.normalise(crops, self.buffers[number % 2][: len(indices)]), self.labels[indices]

    def __iter__(self) -> Iterator[Batch]:
        self.seed_workers()
        batches = enumerate(self.loader.batch_sampler)
        if stand_in.ON_GPU:
            yield from (self.make_batch(*batch) for batch in batches)
            return
        coming = self.thread.submit(self.make_batch, *next(batches))
        for batch in batches:
            ready, coming = coming.result(), self.thread.submit(self.make_batch, *batch)
            yield ready
        yield coming.result()


def make_loaders(args: Namespace) -> tuple[Training, Validation]:
    train_loader, test_loader = data.make_loaders(args)
    return Training(train_loader), Validation(test_loader)


if __name__ == "__main__":
    train.make_loaders = make_loaders
    train.main()
