"""What a cure is handed, to write its part of a patch."""

from collections.abc import Callable
from typing import NamedTuple

from loaderdoctor.fix.calls import CallEdit
from loaderdoctor.fix.source import Sources
from loaderdoctor.record.result import Loader


class Editing(NamedTuple):
    sources: Sources
    call_of: Callable[[Loader], CallEdit]  # A loader's settings are changed there too.
    new_names: set[str]  # that the cures have given out
    dropped: set[str]  # the fields of a batch that they leave out, by path


Rewrite = Callable[[Editing], None]
