"""The network guard outside the probe: the gate in each warden, and what the command line makes of it."""
