"""Helpers that a cure's patch may import. They are public: see docs/cures.md."""

from loaderdoctor.cache.batched import Batched
from loaderdoctor.cache.functions import shared_cache
from loaderdoctor.cache.packed import PackedList
from loaderdoctor.cache.prefix import CachedPrefix

__all__ = ["Batched", "CachedPrefix", "PackedList", "shared_cache"]
