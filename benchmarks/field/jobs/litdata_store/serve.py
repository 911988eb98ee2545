"""Serves the buckets in the given folder from a slow S3 store."""

import sys
from pathlib import Path

from samples.store import serve

if __name__ == "__main__":
    # litdata downloads through obstore, which takes no plain HTTP endpoint from it.
    serve(Path(sys.argv[1]), port=18612, latency=0.04, megabytes_per_second=10, https=True)
