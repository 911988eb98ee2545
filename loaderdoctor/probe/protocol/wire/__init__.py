"""Judges what a client sends to a server outside the trial. The probe and the warden both use it."""
