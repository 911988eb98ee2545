"""Many candidates in one process: the script's loop is fed by one segment after another."""
