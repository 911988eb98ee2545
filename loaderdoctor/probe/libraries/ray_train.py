"""Ray Train, which gives a loader a sampler for its rank."""

from __future__ import annotations

from .framework import Framework


class RayTrain(Framework):
    rebuilders = (
        ("ray.train.torch.train_loop_utils", "with_sampler"),
        ("ray.train.v2.torch.train_loop_utils", "with_sampler"),
    )

    def dropped_by_a_copy(self) -> dict[str, str]:
        settings = ("thread", "persistent_workers", "prefetch_factor", "start_method")
        return dict.fromkeys(settings, "Ray Train rebuilds the loader as a plain DataLoader, and drops this.")
