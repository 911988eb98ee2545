"""Learns after how many batches a loop's work repeats, as under gradient accumulation."""

from __future__ import annotations

OPTIMIZER, BACKWARD, LONG_STEP = "optimizer", "backward", "long step"
_LONGEST_CYCLE, _PLAINLY_NONE = 1024, 64


class Rhythm:
    def __init__(self) -> None:
        self.cycle = self.batches_a_step = 1
        self.heeds_steps = True  # until the optimizer has long stepped at every batch
        self._last: dict[str, tuple[int, int]] = {}  # for each sign: at which batch, and after how many

    def learns_from(self, sign: str, batches: int) -> bool:
        """Whether this beat has shown a longer cycle. It takes the same distance twice."""
        last, stride_before = self._last.get(sign, (0, 0))
        stride = batches - last
        if not stride:
            return False
        self._last[sign] = batches, stride
        if sign == OPTIMIZER and stride == stride_before == 1 and batches > _PLAINLY_NONE:
            self.heeds_steps = False
        if stride != stride_before or not self.cycle < stride <= _LONGEST_CYCLE or stride % self.cycle:
            return False
        self.cycle = stride
        self.batches_a_step = self.batches_a_step if sign == LONG_STEP else stride
        return True
