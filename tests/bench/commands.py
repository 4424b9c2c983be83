"""The sections that time whole processes: `sekali run`, hashing, and growth."""

import json
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from harness import (
    GIB, KIB, MIB, Bench, Command, Failure, Result, Row, duration, factor, parse, run,
    run_together, size,
)

SETTLING_SECONDS = 5  # a file's digest is remembered only after it has been still
FILES_PER_DIRECTORY = 100
TURNS = 5

LIBRARY_CALLS = ["open", "hit", "miss"]
SUBCOMMANDS = ["stats", "ls", "top -i 100ms", "prune --all"]
# What grows tenfold: the driver's setting, its smaller value, the other settings, and the work
# that has ten times as much to do.
GROWTH: dict[str, tuple[str, int, Result, set[str]]] = {
    "entries": ("keys", 100_000, {}, {"ls", "prune --all"}),
    "fields": ("fields", 100, {"keys": 100}, {"hit", "miss"}),
    "files": ("tree", 1000, {"keys": 10}, {"hit", "miss"}),
    "bytes a value": ("size", 400_000, {"keys": 50}, {"hit", "miss", "prune --all"}),
}
# Room for noise, and for the CPU's caches, which hold less of the larger case.
FLAT_GROWTH, LINEAR_GROWTH = 2, 15


def make_tree(bench: Bench, count: int) -> Path:
    tree = bench.disk / f"tree-{count}"
    for number in range(0 if tree.exists() else count):
        path = tree / str(number // FILES_PER_DIRECTORY) / f"{number}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(os.urandom(KIB))
    return tree


def make_file(bench: Bench, byte_count: int) -> Path:
    path = bench.disk / f"file-{byte_count}"
    with path.open("wb") as file:
        for start in range(0, byte_count, MIB):
            file.write(os.urandom(min(MIB, byte_count - start)))
        file.flush()
        os.fsync(file.fileno())
    return path


def let_files_settle(bench: Bench) -> None:
    run("sync", "--file-system", bench.disk)
    time.sleep(SETTLING_SECONDS)


def cached_true(bench: Bench, *options: object) -> Command:
    return [bench.sekali, "run", "--store", bench.memory / "run", *options, "--", "/bin/true"]


def race(
    bench: Bench, ours: Command, theirs: Command, runs: int, prepare: Command = ()
) -> tuple[float, float]:
    """Median nanoseconds, from turns of hyperfine in which sekali must always hit."""
    def unserved() -> int:
        stats = json.loads(run(bench.sekali, "stats", "--json", "--store", bench.memory / "run"))
        return int(stats["misses"] + stats["bypassed"])

    run(*ours)
    run(*theirs)
    before, export = unserved(), bench.memory / "hyperfine.json"
    seconds: tuple[list[float], list[float]] = [], []
    words = [shlex.join(map(str, command)) for command in (ours, theirs, prepare)]
    for _ in range(2 if bench.quick else TURNS):
        run(
            "hyperfine", "-N", "--style=none", f"--warmup={runs // 10}", f"--runs={runs}",
            f"--export-json={export}", *[f"--prepare={words[2]}"] * bool(prepare), *words[:2],
        )
        for kept, result in zip(seconds, json.loads(export.read_text())["results"]):
            kept += result["times"]
    if unserved() != before:
        raise Failure(f"{words[0]} did not always hit")
    return statistics.median(seconds[0]) * 1e9, statistics.median(seconds[1]) * 1e9


def time_row(bench: Bench, work: str, peer: str, medians: tuple[float, float], most: float) -> Row:
    ratio = medians[0] / medians[1]
    verdict = bench.judge(f"at most {most:g}x", ratio <= most)
    return work, peer, *map(duration, medians), factor(ratio), verdict


def start_up(bench: Bench) -> Iterator[Row]:
    medians = race(bench, cached_true(bench), ["/bin/true"], runs=300)
    yield time_row(bench, "hit on a small command", "`/bin/true`", medians, 1.3)
    yield from watching(bench)


def alternate(ours: Command, theirs: Command, turns: int) -> tuple[float, float]:
    """Median nanoseconds of two commands that are run in turn."""
    took: tuple[list[int], list[int]] = [], []
    for _ in range(turns):
        for kept, command in zip(took, (ours, theirs)):
            start = time.perf_counter_ns()
            run(*command)
            kept.append(time.perf_counter_ns() - start)
    return statistics.median(took[0]), statistics.median(took[1])


def watching(bench: Bench) -> Iterator[Row]:
    cached: Command = [bench.sekali, "run", "--store", bench.memory / "run"]
    pandas = [sys.executable, "-Ic", "import pandas"]
    turns = 3 if bench.quick else 21
    medians = race(bench, [*cached, *pandas], ["/bin/true"], runs=100)
    yield (
        "hit on a script that imports pandas", "`/bin/true`", *map(duration, medians),
        factor(medians[0] / medians[1]), bench.judge("under 5 ms", medians[0] < 5e6),
    )
    medians = alternate([*cached, "--force", *pandas], pandas, turns)
    yield time_row(bench, "miss on that script", "the bare script", medians, 1.35)
    many = 10_000 if bench.quick else 100_000
    large, small = ([*cached, "--force", "grep", "-rc", "x", make_tree(bench, count)]
                    for count in (many, many // 10))
    let_files_settle(bench)
    medians = alternate(large, small, 3)
    work = f"miss on a command that opens {many:,} files"
    yield time_row(bench, work, "a tenth of them", medians, LINEAR_GROWTH)


def hashing(bench: Bench) -> Iterator[Row]:
    large_size = GIB // 8 if bench.quick else GIB
    large, small = make_file(bench, large_size), make_file(bench, KIB)
    tree = make_tree(bench, 10_000)
    on_large, on_small, on_tree = (cached_true(bench, "-f", path) for path in (large, small, tree))
    let_files_settle(bench)

    medians = race(bench, on_large, on_small, runs=100)
    work = f"hit, unchanged {size(large_size)} file"
    yield time_row(bench, work, "the same on 1 KiB", medians, 2)
    medians = race(bench, on_tree, ["find", tree, "-printf", "%s %T@"], runs=10)
    yield time_row(bench, "hit, 10,000 unchanged files", "`find -printf '%s %T@'`", medians, 1.5)
    medians = race(bench, on_large, ["openssl", "dgst", "-sha256", large], 1, ["touch", large])
    work = f"hit, touched {size(large_size)} file, hashed again"
    yield time_row(bench, work, "`openssl dgst -sha256`", medians, 1 / 1.6)
    large.unlink()


def costs(bench: Bench, settings: Result) -> dict[str, tuple[float, int]]:
    """Nanoseconds and peak resident bytes of each kind of work, on a store with those settings."""
    store, peak = bench.memory / "growth", bench.memory / "peak"
    settings = settings | {"store": store}
    watched = ["time", "--format=%M", f"--output={peak}"]
    found = {}
    bench.measure("fill", **settings)
    for call in LIBRARY_CALLS:
        result, = parse(run(*watched, *bench.driver("call", call=call, **settings)))
        found[call] = result["p50"], int(peak.read_text()) * KIB
    for subcommand in SUBCOMMANDS:
        command = [*watched, bench.sekali, *subcommand.split(), "--store", store]
        took = []
        for _ in range(1 if subcommand.startswith("prune") else 3):
            start = time.perf_counter_ns()
            run_together([command], stdout=subprocess.DEVNULL)
            took.append(time.perf_counter_ns() - start)
        found[subcommand] = statistics.median(took), int(peak.read_text()) * KIB
    shutil.rmtree(store)
    return found


def growth(bench: Bench) -> Iterator[Row]:
    for what, (setting, smaller, others, linear) in GROWTH.items():
        smaller //= 10 if bench.quick else 1
        values: list[object] = [smaller, 10 * smaller]
        if setting == "tree":
            values = [make_tree(bench, smaller), make_tree(bench, 10 * smaller)]
            let_files_settle(bench)
        before, after = (costs(bench, others | {setting: value}) for value in values)
        for work in before:
            (old_ns, old_bytes), (new_ns, new_bytes) = before[work], after[work]
            most = LINEAR_GROWTH if work in linear else FLAT_GROWTH
            met = new_ns <= most * old_ns and new_bytes <= LINEAR_GROWTH * old_bytes
            yield (
                f"{smaller:,} to {10 * smaller:,} {what}", work,
                f"{duration(old_ns)} to {duration(new_ns)}", factor(new_ns / old_ns),
                f"{size(old_bytes)} to {size(new_bytes)}",
                bench.judge("linear" if work in linear else "flat", met),
            )
