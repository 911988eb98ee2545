"""The released home of `Result` and its parts."""

from loaderdoctor.record.result import *  # noqa: F403
