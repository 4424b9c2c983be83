#!/usr/bin/python3
"""Times Python hits beside diskcache, joblib and a pickle in a file, all in /dev/shm.

Prints tab-separated rows: work, peer, sekali_p50_ns, sekali_p99_ns, peer_p50_ns, peer_p99_ns and
target_ratio. Each call is timed alone, less the cost of timing. The contenders take turns in
short rounds, and make the same calls in the same order.
"""

import argparse
import hashlib
import importlib
import importlib.util
import itertools
import pickle
import random
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import diskcache
import joblib
import numpy
import pandas
import sekali

Function = Callable[[Any], object]

ROUNDS = 10
FRAME_ROWS, FRAME_COLUMNS = 5_000_000, 10
SALES_ROWS = 300_000
SIZES = {"100 B": 100, "4 KB": 4 << 10, "256 KB": 256 << 10, "64 MB": 64 << 20}
BYTES_TO_READ = 1 << 30  # for each size, so that large values get fewer calls
SETTLING_SECONDS = 5  # a file's digest is remembered only after it has been still


def time_calls(function: Function, arguments: Sequence[object]) -> list[int]:
    clock, times = time.perf_counter_ns, []
    for argument in arguments:
        start = clock()
        function(argument)
        times.append(clock() - start)
    return times


def clock_cost() -> int:
    clock = time.perf_counter_ns
    return sorted(-clock() + clock() for _ in range(1000))[500]


def percentiles(times: list[int]) -> list[int]:
    times, overhead = sorted(times), clock_cost()
    return [times[len(times) * percent // 100] - overhead for percent in (50, 99)]


class Bench:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.cache = sekali.Cache(directory / "sekali", max_size="2G")
        self.diskcache = diskcache.Cache(str(directory / "diskcache"))
        self.joblib = joblib.Memory(str(directory / "joblib"), verbose=0)

    def memoized_by(self, peer: str, function: Function) -> Any:
        decorator = self.joblib.cache if peer == "joblib.Memory" else self.diskcache.memoize()
        return decorator(function)

    def compare(
        self,
        work: str,
        ours: Function,
        peers: dict[str, tuple[Function, int | None]],
        arguments: Sequence[object],
    ) -> None:
        """`peers` maps each name to its function and the target ratio."""
        contenders = {"sekali": ours, **{name: peer[0] for name, peer in peers.items()}}
        for function, argument in itertools.product(contenders.values(), set(arguments)):
            function(argument)
        hits = self.cache.stats()["hits"]
        times: dict[str, list[int]] = {name: [] for name in contenders}
        for turn, (name, function) in itertools.product(range(ROUNDS), contenders.items()):
            times[name] += time_calls(function, arguments[turn::ROUNDS])
        if self.cache.stats()["hits"] - hits != len(arguments):
            raise SystemExit(f"{work}: not every call was a hit ({self.cache.status})")
        for name, (_, target) in peers.items():
            figures = percentiles(times["sekali"]) + percentiles(times[name])
            print(work, name, *figures, target or "", sep="\t", flush=True)

    def compare_memoizers(
        self, work: str, function: Function, arguments: Sequence[object], **targets: int
    ) -> None:
        peers = {
            name: (self.memoized_by(name, function), targets.get(name.partition(".")[0]))
            for name in ("diskcache.memoize", "joblib.Memory")
        }
        self.compare(work, self.cache.memoize()(function), peers, arguments)


def square(number: int) -> int:
    return number * number


def root(number: int) -> float:
    return float(numpy.sqrt(number))


def greeting(name: str) -> str:
    return f"Hello, {name}"


def filler(key: tuple[int, int]) -> bytes:
    return bytes(key[0])


def sales_by_city(orders: Path) -> object:
    return pandas.read_csv(orders).groupby("city")[["amount"]].sum()


def write_orders(path: Path) -> None:
    rng = random.Random(1)
    rows = (f"{n},city {rng.randrange(40)},{rng.random() * 1000:.2f}\n" for n in range(SALES_ROWS))
    path.write_text("order,city,amount\n" + "".join(rows))


def compare_sales(bench: Bench, orders: Path, calls: int) -> None:
    def by_hash_and_pickle(path: Path) -> object:
        with path.open("rb") as file:
            entry = bench.directory / hashlib.file_digest(file, "sha256").hexdigest()
        try:
            return pickle.loads(entry.read_bytes())
        except FileNotFoundError:
            return entry.write_bytes(pickle.dumps(sales_by_city(path)))

    time.sleep(max(0, orders.stat().st_ctime + SETTLING_SECONDS - time.time()))
    bench.compare(
        "Python hit, sales job on an unchanged CSV",
        bench.cache.memoize()(sales_by_city),
        {"SHA-256 and a pickle file": (by_hash_and_pickle, 20)},
        [orders] * calls,
    )


def numeric_frame(rows: int) -> Any:
    return pandas.DataFrame(numpy.random.default_rng(1).random((rows, FRAME_COLUMNS)))


def string_frame(rows: int) -> Any:
    return pandas.DataFrame({"name": [f"visitor {number}" for number in range(rows // 10)]})


def polars_frame(rows: int) -> Any:
    return importlib.import_module("polars").DataFrame(numeric_frame(rows // 4).to_numpy())


def arrow_table(rows: int) -> Any:
    return importlib.import_module("pyarrow").table(numeric_frame(rows // 4))


def compare_storing(bench: Bench, label: str, value: object) -> None:
    """joblib.Memory stores with joblib.dump()."""
    path, fields = bench.directory / "dump", {"label": label}
    times: list[list[int]] = [[], []]
    for _ in range(ROUNDS // 2):
        times[0] += time_calls(lambda item: bench.cache.put("n", fields, item), [value])
        times[1] += time_calls(lambda item: joblib.dump(item, path), [value])
        if bench.cache.get("n", fields) is None:
            raise SystemExit(f"{label} was not stored ({bench.cache.status})")
        bench.cache.delete("n", fields)
        path.unlink()
    figures = percentiles(times[0]) + percentiles(times[1])
    print(f"Python store, {label}", "joblib.dump", *figures, 1, sep="\t", flush=True)


def compare_tables(bench: Bench, quick: bool) -> None:
    rows = FRAME_ROWS // (10 if quick else 1)
    mapped = joblib.Memory(str(bench.directory / "joblib"), mmap_mode="c", verbose=0)
    for label, make, module in (
        (f"{rows * FRAME_COLUMNS * 8 // 10**6} MB frame", numeric_frame, "pandas"),
        ("frame of strings", string_frame, "pandas"),
        ("polars frame", polars_frame, "polars"),
        ("Arrow table", arrow_table, "pyarrow"),
    ):
        if not importlib.util.find_spec(module):
            continue
        peers: Any = {"joblib.Memory": (bench.joblib.cache(make), 1)}
        if make is numeric_frame:
            peers = {
                "joblib.Memory": (bench.joblib.cache(make), 50),
                "joblib.Memory, mmap_mode": (mapped.cache(make), 2),
            }
        ours = bench.cache.memoize(make)
        bench.compare(f"Python hit, {label}", ours, peers, [rows] * ROUNDS * 3)
        ours.forget(rows)
        bench.joblib.clear(warn=False)
        compare_storing(bench, label, make(rows))


def read_a_file(number: int) -> str:
    return Path("/etc/passwd").read_text()[:10]


def compare_all(bench: Bench, orders: Path, quick: bool) -> None:
    rng, calls = random.Random(1), 2_000 if quick else 20_000
    numbers = rng.choices(range(1000), k=calls)
    bench.compare_memoizers("Python hit, 1,000 keys", square, numbers, diskcache=10, joblib=20)
    names = [f"visitor {number}" for number in numbers]
    bench.compare_memoizers("Python hit, 1,000 keys, str argument", greeting, names)
    bench.compare_memoizers("Python hit, 1,000 keys, uses numpy", root, numbers)
    bench.compare_memoizers("Python hit, 1,000 keys, one found file", read_a_file, numbers)
    if not quick:
        peers: Any = {"diskcache.memoize": (bench.diskcache.memoize()(square), 10)}
        many = rng.sample(range(100_000), k=100_000)
        bench.compare("Python hit, 100,000 keys", bench.cache.memoize()(square), peers, many)
    for label, size in SIZES.items():
        count = max(ROUNDS, min(calls, BYTES_TO_READ // size // (10 if quick else 1)))
        keys = [(size, number % max(1, min(1000, (16 << 20) // size))) for number in numbers]
        bench.compare_memoizers(f"Python hit, {label}", filler, keys[:count])
    compare_sales(bench, orders, calls // 20)
    compare_tables(bench, quick)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="make a tenth of the calls")
    quick = parser.parse_args().quick
    # The input lies on a disk, as a pipeline's does: no digest is remembered for a file in tmpfs.
    with (
        tempfile.TemporaryDirectory(prefix="sekali-bench-", dir="/dev/shm") as memory,
        tempfile.TemporaryDirectory(prefix="sekali-bench-", dir="/var/tmp") as disk,
    ):
        write_orders(Path(disk, "orders.csv"))
        compare_all(Bench(Path(memory)), Path(disk, "orders.csv"), quick)


if __name__ == "__main__":
    main()
