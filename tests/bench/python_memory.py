#!/usr/bin/python3
"""Measures the private memory that storing and reading a large frame takes.

Prints tab-separated rows: work, bytes of the frame, and bytes taken.
"""

import multiprocessing
import re
import sys
import tempfile
from pathlib import Path

import numpy
import pandas
import sekali

WORKERS = 4
ROWS, COLUMNS = 500_000 if "--quick" in sys.argv else 5_000_000, 10


def memory(name: str) -> int:
    return int(re.findall(rf"{name}:\s*(\d+) kB", Path("/proc/self/status").read_text())[0]) << 10


def read(cache: sekali.Cache) -> int:
    before = memory("RssAnon")
    frame = cache.get("frame", {})
    frame.to_numpy().sum()
    return memory("RssAnon") - before


def main() -> None:
    frame = pandas.DataFrame(numpy.random.default_rng(1).random((ROWS, COLUMNS)))
    size = ROWS * COLUMNS * 8
    with tempfile.TemporaryDirectory(prefix="sekali-bench-", dir="/dev/shm") as directory:
        cache = sekali.Cache(Path(directory, "store"), max_size="2G")
        peak = memory("VmHWM")
        if not cache.put("frame", {}, frame):
            raise SystemExit(f"the frame was not stored ({cache.status})")
        print("storing it: growth of the peak", size, memory("VmHWM") - peak, sep="\t")
        with multiprocessing.get_context("spawn").Pool(WORKERS) as pool:
            taken = max(pool.map(read, [cache] * WORKERS, 1))
        print(f"{WORKERS} workers read all of it: the most in one", size, taken, sep="\t")


if __name__ == "__main__":
    main()
