"""Records the loss of a rehearsal's first steps. Equal losses show that a model ignores a field."""

from __future__ import annotations

import itertools
import sys
from typing import Any

from ..core.recorder import observer, recorder
from ..protocol import events
from ..values.kinds import is_tensor

_MOST = 256
_steps = itertools.count()


@observer
def record(loss: Any) -> None:
    if not is_tensor(loss) or loss.numel() != 1 or next(_steps) >= _MOST:
        return
    if not (loss.is_cuda and sys.modules["torch"].cuda.is_current_stream_capturing()):
        recorder.emit(events.Loss(value=float(loss.detach().nan_to_num())))
