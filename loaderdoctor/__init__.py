"""Finds why PyTorch training waits for its data, and measures the fix."""

__version__ = "0.1.0"
