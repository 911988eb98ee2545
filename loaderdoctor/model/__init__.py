"""What limits a measured loop, and how fast it would be with other settings."""
