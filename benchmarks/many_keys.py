"""A million keys through one guard, each used once: the time of a call, and the peak memory."""

import resource
import sys
from time import process_time

import letup
from benchmarks.table import print_table


def rows():
    guard = letup.Guard(on=OSError, concurrency=8, breaker=True, key=abs)
    unit, used = 1 if sys.platform == "darwin" else 1024, 0
    for keys in (10_000, 100_000, 1_000_000):
        began = process_time()
        for key in range(used, keys):
            guard.call(int, key)
        each, used = (process_time() - began) / (keys - used), keys
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
        yield f"{keys:,}", f"{each * 1e6:.0f} µs", f"{peak / 1e6:.0f} MB"


if __name__ == "__main__":
    print_table(["keys so far", "a call with a new key", "peak memory"], rows())
