"""Runs a script in this process up to its first batch, and analyses the rest of it from there."""

import contextlib
import functools
import itertools
import sys
import textwrap
import types
from pathlib import Path
from unittest import mock

from torch.utils.data import dataloader

from loaderdoctor.probe import effects
from loaderdoctor.probe.core import sites

_numbers = itertools.count()


class Reached(BaseException):
    pass


@contextlib.contextmanager
def only_the_script(file):
    """The frames of the tests and of pytest are no part of it."""

    def stacks():
        frames = list(sites.stack())
        own = [number for number, frame in enumerate(frames) if frame.f_code.co_filename == file]
        inside = frames[: own[-1] + 1] if own else []
        return [[frame for frame in inside if "/tests/" not in frame.f_code.co_filename]]

    with mock.patch.object(effects, "stacks", stacks):
        yield


def at_the_first_batch(text, look):
    """Returns what `look(loader, line)` gives there. The line is the one that built the loader."""
    path = Path(f"script_{next(_numbers)}.py").resolve()
    path.write_text(textwrap.dedent(text))
    module = sys.modules[path.stem] = types.ModuleType(path.stem)
    module.__file__, loaders, built = str(path), [], {}
    build, begin = dataloader.DataLoader.__init__, dataloader._BaseDataLoaderIter.__init__

    @functools.wraps(build)
    def building(loader, *args, **kwargs):
        frame = next(one for one in sites.stack() if one.f_code.co_filename == str(path))
        built[id(loader)] = sites.site_of(frame)
        build(loader, *args, **kwargs)

    def beginning(iterator, loader):
        loaders.append(loader)
        begin(iterator, loader)

    def taking(_):
        with only_the_script(str(path)):
            raise Reached(look(loaders[-1], built[id(loaders[-1])]))

    with (
        mock.patch.object(dataloader.DataLoader, "__init__", building),
        mock.patch.object(dataloader._BaseDataLoaderIter, "__init__", beginning),
        mock.patch.object(dataloader._BaseDataLoaderIter, "__next__", taking),
    ):
        try:
            exec(compile(path.read_text(), str(path), "exec"), vars(module))
        except Reached as reached:
            return reached.args[0]
    raise AssertionError("The script took no batch.")
