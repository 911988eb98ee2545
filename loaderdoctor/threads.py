"""The thread-backed loader, for scripts that follow the advice to use threads."""

from loaderdoctor.probe.tuning.threaded import ThreadedDataLoader

__all__ = ["ThreadedDataLoader"]
