"""Turns a helper off in all of the script's processes at once."""

import logging
import zlib

from loaderdoctor.cache.arena import arena


class Switch:
    def __init__(self, helper: str, served: str, token: bytes = b"") -> None:
        """`helper` and `served` name, for the user, what is turned off and for which code."""
        arena()  # It must exist before any worker starts.
        self._helper, self._served = helper, served
        self._number = zlib.crc32(f"{helper}{served}".encode() + token)

    @property
    def is_off(self) -> bool:
        return arena().is_flagged(self._number)

    def turn_off(self, reason: str) -> None:
        """All processes go on with the user's own code, and the first one says so."""
        if arena().flag(self._number):
            logging.getLogger("loaderdoctor.cache").warning(
                "loaderdoctor has turned %s off for %s: %s Training goes on without it.",
                self._helper,
                self._served,
                reason,
            )
