"""Times the Django back end beside Django's local-memory one. The rows are as in php_bench.php."""

import statistics
import sys
import time

from django.core.cache.backends.locmem import LocMemCache
from sekali.django import SekaliCache

KEYS = [f"key{number}" for number in range(100)]
ROWS = [{"id": number, "name": f"Product number {number}", "price": number * 1.25}
        for number in range(50)]
ROUNDS = 30 if "--quick" in sys.argv else 200


def row(work, call, value):
    caches = SekaliCache("", {}), LocMemCache("", {})
    samples = [], []
    for cache in caches:
        cache.set_many(dict.fromkeys(KEYS, value))
        assert cache.get(KEYS[0]) == value
    for _ in range(ROUNDS):
        for cache, times in zip(caches, samples):
            start = time.perf_counter_ns()
            for key in KEYS:
                call(cache, key)
            times.append((time.perf_counter_ns() - start) / len(KEYS))
    cuts = [statistics.quantiles(times, n=100) for times in samples]
    print(f"Django {work}", "LocMemCache", *(cut[at] for cut in cuts for at in (49, 98)), "",
          sep="\t")


row("get, 100 B", lambda cache, key: cache.get(key), "x" * 100)
row("get, 50 rows", lambda cache, key: cache.get(key), ROWS)
row("set, 100 B", lambda cache, key: cache.set(key, "y" * 100), "x" * 100)
row("incr", lambda cache, key: cache.incr(key), 0)
