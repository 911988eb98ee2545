"""Findings about what piles up: memory, shared memory and descriptors."""
