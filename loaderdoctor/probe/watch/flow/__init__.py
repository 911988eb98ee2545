"""Finds the statements of a step that build the model's inputs, by tracing a few steps."""
