"""Makes stdout and stderr safe to print to, whatever the caller did with them."""

import contextlib
import errno
import io
import os
import sys
from collections.abc import Iterator

from loaderdoctor.errors import UsageError
from loaderdoctor.report.forgiving_stream import ForgivingStream

# A reader that left, a descriptor that is not for writing, and a terminal that hung up.
_NOBODY_READS = (errno.EPIPE, errno.ECONNRESET, errno.EBADF, errno.EIO)


@contextlib.contextmanager
def forgiving_streams() -> Iterator[ForgivingStream]:
    """Gives stdout, for `check_delivered`."""
    _fill_closed_descriptors()
    before = sys.stdout, sys.stderr
    with open(os.devnull, "w") as nowhere:
        streams = [ForgivingStream(stream or nowhere) for stream in before]
        for one in streams:
            if isinstance(one.stream, io.TextIOWrapper):
                one.stream.reconfigure(errors="backslashreplace")
        sys.stdout, sys.stderr = streams
        try:
            yield streams[0]
        finally:
            sys.stdout, sys.stderr = before
            for one in streams:
                one.flush()
                if one.error:  # else Python would try the unsent text again at exit, and exit with 120
                    with contextlib.suppress(OSError):
                        one.stream.close()


def check_delivered(stdout: ForgivingStream) -> None:
    """Text that was meant for a full disk is lost, unlike text that nobody wanted."""
    stdout.flush()
    if stdout.error and stdout.error.errno not in _NOBODY_READS:
        raise UsageError(f"Cannot write to stdout: {stdout.error.strerror}. Send it somewhere else.")


def _fill_closed_descriptors() -> None:
    """Else the next file to be opened would pass for a standard stream. `run` finds them closed again."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(descriptor)
