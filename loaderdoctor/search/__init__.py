"""Chooses candidates, times them and confirms the best. It is handed a runner, and starts nothing itself."""
