"""What the loop's own thread does besides the model."""
