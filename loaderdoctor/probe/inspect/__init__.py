"""Looks into datasets, samples, loaders and tasks, and leaves them as they were."""
