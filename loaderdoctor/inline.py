"""Pools that run each task in the caller, for scripts that follow the advice to drop their pool."""

from loaderdoctor.probe.tuning.inline import InlineExecutor, InlinePool

__all__ = ["InlineExecutor", "InlinePool"]
