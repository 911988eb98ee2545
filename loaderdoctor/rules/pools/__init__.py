"""Findings about process pools, thread pools and Ray."""
