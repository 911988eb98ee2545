"""Helpers that a cure's patch may import. They are public: see docs/cures.md."""

from loaderdoctor.cache.batched import Batched
from loaderdoctor.cache.functions import shared_cache
from loaderdoctor.cache.packed import PackedList
from loaderdoctor.cache.prefix import CachedPrefix
from loaderdoctor.cache.reads import ahead

__all__ = ["Batched", "CachedPrefix", "PackedList", "ahead", "shared_cache"]
