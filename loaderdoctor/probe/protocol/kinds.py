"""Kinds."""

from __future__ import annotations

LOADER, POOL, RAY, ITERABLE = "loader", "pool", "ray", "iterable"  # what a loop gets its batches from
