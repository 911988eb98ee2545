"""Watches and tunes torch's DataLoader."""
