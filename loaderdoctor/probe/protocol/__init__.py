"""All that the command line and the probe share: the plan going in, and the events coming out."""
