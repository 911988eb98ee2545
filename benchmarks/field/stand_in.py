"""What a job uses in place of a GPU, on a machine that has none. It is copied beside each job."""

import os
import time
from collections.abc import Callable

import torch

ON_GPU = torch.cuda.is_available()
DEVICE = torch.device("cuda" if ON_GPU else "cpu")
observers: list[Callable[..., None]] = []

if not ON_GPU:
    torch.set_num_threads(1)  # A model on a GPU would not take the CPUs from the loading.

# The stopwatch is only in plain runs, so no tool is helped or hindered by it.
if "FIELD_RECORD" in os.environ:
    import stopwatch

    observers.append(stopwatch.start())


def step(seconds: float, *, training: bool, drawn: tuple = (), fixed: tuple = ()) -> None:
    """Waits as long as a GPU would work on one batch, unless there is a GPU.

    The model's inputs are `drawn` if a random draw or the batch's other samples can change a sample's row,
    and `fixed` if not.
    """
    ends_at = time.perf_counter() + seconds
    for observe in observers:
        observe(training, drawn, fixed)
    if not ON_GPU:
        time.sleep(max(0.0, ends_at - time.perf_counter()))


class TinyClassifier(torch.nn.Module):
    """A model that costs next to nothing, so that a backward pass and an optimizer still run."""

    FEATURES = 16

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.head = torch.nn.Linear(self.FEATURES, classes)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return self.head(inputs.flatten(1)[:, : self.FEATURES].float())
