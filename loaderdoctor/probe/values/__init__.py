"""Walks, sizes and hashes values of any type, without changing them."""
