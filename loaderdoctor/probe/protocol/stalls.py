"""Calls that are known to be neither model nor data, by the kind of work that they do."""

from __future__ import annotations

from typing import Literal

Work = Literal["saving", "collecting", "emptying", "logging", "drawing"]
_SUMMARIES = ("add_scalar", "add_scalars", "add_histogram", "add_image", "add_images", "add_figure", "flush")
# By module, then by the path to the function within it.
STALLS: dict[str, dict[str, Work]] = {
    "gc": {"collect": "collecting"},
    "torch": {"save": "saving"},
    "torch.cuda": {"empty_cache": "emptying"},
    "safetensors.torch": {"save_file": "saving"},
    "numpy": dict.fromkeys(("save", "savez", "savez_compressed", "savetxt"), "saving"),
    "pickle": {"dump": "saving"},
    "json": {"dump": "logging"},
    "pandas.core.generic": {"NDFrame.to_csv": "logging"},
    # Not `Logger.info`: a frame of the probe's above it would pass for the line that logs.
    "logging": {"Logger.callHandlers": "logging"},
    "torch.utils.tensorboard.writer": {f"SummaryWriter.{name}": "logging" for name in _SUMMARIES},
    "tensorboardX.writer": {f"SummaryWriter.{name}": "logging" for name in _SUMMARIES},
    "matplotlib.figure": {"Figure.savefig": "drawing"},
    "torchvision.utils": {"save_image": "drawing"},
}
