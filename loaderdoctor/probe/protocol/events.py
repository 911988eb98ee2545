"""Events."""

from __future__ import annotations

REBUILT = "the loader itself"  # among what has changed between two epochs
