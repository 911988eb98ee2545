"""All contact with the system: launching a trial, watching it from outside, and ending it."""
