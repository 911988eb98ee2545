"""The kinds of loop. Other code asks a kind what it is like, and never what it is called."""

from __future__ import annotations

from typing import Literal, NamedTuple


class Kind(NamedTuple):
    name: str  # as results store it
    title: str  # to open a sentence with
    source: str = ""  # the module in probe/sources whose `install(probe, module)` hooks it
    watches: tuple[str, ...] = ()  # `install` is called as each of these modules is imported
    # Which stages of the search and which edits suit it. With none, it is diagnosed and not swept.
    tuned_as: Literal["loader", "pool", "ray"] | None = None
    helpers: str = "helper processes (workers)"  # who does its work, for a reader
    has_dataset: bool = False  # and a sampler, epochs, and workers that fetch ahead of the loop
    sends_tasks: bool = False  # its batches are the results of tasks, and it has no epochs
    wraps_others: bool = False  # its wait may include that of another loop inside it
    # The script did not ask for it to be watched, so it is measured only where no other kind feeds the steps.
    is_last_resort: bool = False
    has_batches: bool = True  # or else it only counts steps

    @property
    def unit(self) -> str:
        return "task" if self.sends_tasks else "batch" if self.has_batches else "step"


_POOL_MODULES = (
    "concurrent.futures",
    "concurrent.futures.thread",
    "concurrent.futures.process",
    "multiprocessing.pool",
)
KINDS = {
    kind.name: kind
    for kind in (
        Kind(
            "loader",
            "The loader",
            "loader.patches",
            ("torch.utils.data.dataloader",),
            "loader",
            has_dataset=True,
        ),
        Kind("pool", "The pool", "pools", _POOL_MODULES, "pool", helpers="a pool", sends_tasks=True),
        Kind("ray", "Ray", "pools", ("ray",), "ray", helpers="Ray", sends_tasks=True),
        Kind("iterable", "A plain iterable", wraps_others=True),  # `loaderdoctor.watch` starts it
        Kind("queue", "A queue", "queues", ("queue", "multiprocessing.queues"), is_last_resort=True),
        Kind(
            "steps",
            "A loop with no loader",
            "steps",
            ("torch.autograd", "torch.optim.optimizer", "torch.cuda.graphs"),
            is_last_resort=True,
            has_batches=False,
        ),
    )
}
