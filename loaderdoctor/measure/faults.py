"""Keeps a fault in one analysis or rule from costing the whole answer."""

import contextlib
import os
import traceback
from collections.abc import Iterator


@contextlib.contextmanager
def contained(notes: list[str], what: str) -> Iterator[None]:
    """Turns an error in the block into a note. Its message is left out, since it may quote a secret."""
    try:
        yield
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        note = (
            f"The answer lacks {what}, because of a fault in loaderdoctor and not in your script. "
            f"Please report it: {type(error).__name__} at {os.path.basename(frame.filename)}:{frame.lineno}."
        )
        if note not in notes:
            notes.append(note)
