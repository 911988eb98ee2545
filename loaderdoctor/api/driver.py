"""The script that stands in for a caller's loop. It is copied beside the parcel, and run there."""

import importlib
import itertools
import linecache
import multiprocessing
import pickle
import sys
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).parent


def _change_modules(changes: list[tuple[str, str | None, str, Any]]) -> None:
    """A module that nothing here has imported gets no settings, as importing it could start anything."""
    for name, owner, attribute, value in changes:
        if module := importlib.import_module(name) if callable(value) else sys.modules.get(name):
            holder = getattr(module, owner, None) if owner else module
            if holder is not None:
                setattr(holder, attribute, value)


def main(method: str | None, threads: int) -> None:
    import torch

    if method:
        multiprocessing.set_start_method(method)
    if threads != torch.get_num_threads():
        torch.set_num_threads(threads)
    with (FOLDER / "parcel").open("rb") as file:
        unpickler = pickle.Unpickler(file)
        loader, (step, definitions) = unpickler.load(), unpickler.load()
        _change_modules(unpickler.load())
    globals().update(definitions)
    for epoch in itertools.count():  # until the trial is stopped
        has_data = False
        for part in (
            loader.dataset,
            loader.sampler,
            loader.batch_sampler,
            getattr(loader.batch_sampler, "sampler", None),
        ):
            if part is not None and hasattr(part, "set_epoch"):  # as the caller's own loop should
                part.set_epoch(epoch)
        for batch in loader:
            has_data = True
            if step is not None:
                step(batch)
        if not has_data:
            return


if __name__ in ("__main__", "__mp_main__"):
    sys.path[:], _cells, _method, _threads = pickle.loads((FOLDER / "surroundings").read_bytes())
    linecache.cache.update({name: (0, None, lines, name) for name, lines in _cells.items()})
if __name__ == "__mp_main__":  # a spawned worker looks here for what the caller's __main__ defined
    globals().update(pickle.loads((FOLDER / "definitions").read_bytes()))
if __name__ == "__main__":
    main(_method, _threads)
