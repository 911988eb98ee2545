"""Runs inside the user's Python. Standard library only, from Python 3.9.

It is loaded by path under a private name, so its modules import each other relatively.
"""
