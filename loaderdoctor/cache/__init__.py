"""Helpers that a cure's patch may import. They are public: see docs/cache.md."""

from loaderdoctor.cache.functions import shared_cache
from loaderdoctor.cache.packed import PackedList
from loaderdoctor.cache.prefix import CachedPrefix

__all__ = ["CachedPrefix", "PackedList", "shared_cache"]
