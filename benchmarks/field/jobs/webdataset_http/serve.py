"""Serves the shards in the given folder from a slow store."""

import sys
from pathlib import Path

from samples.store import serve

if __name__ == "__main__":
    serve(Path(sys.argv[1]), port=18611, latency=0.08, megabytes_per_second=4)
