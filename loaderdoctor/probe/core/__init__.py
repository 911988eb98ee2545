"""What all hooks stand on: the recorder, safe patching, clocks, and facts about this process."""
