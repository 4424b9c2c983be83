"""The sections that time library calls: from C, Python and PHP."""

import sys
from collections.abc import Iterator
from pathlib import Path

from harness import GIB, KIB, MIB, Bench, Result, Row, duration, factor, run, size, times

SERVERS = "redis,memcached"
ORDINARY = f"lmdb,file,{SERVERS}"
MANY_KEYS = 1_000_000

# keys, value size, peers, access patterns, workers
QUICK_HITS = [
    (100_000, 100, ORDINARY, "uniform,skewed", "1"),
    (1000, 100, ORDINARY, "uniform", "1"),
    (16, 256 * KIB, "memcpy", "uniform", "1"),
]
MORE_HITS = [
    (100_000, 100, ORDINARY, "uniform", "2"),
    (MANY_KEYS, 100, "lmdb", "uniform,skewed", "1,2"),
    (100_000, KIB, ORDINARY, "uniform", "1"),
    (1000, 4 * KIB, ORDINARY, "uniform", "1"),
    (100_000, 4 * KIB, "lmdb,file", "uniform,skewed", "1"),
    (1000, 256 * KIB, f"memcpy,{ORDINARY}", "uniform", "1"),
    (1000, 256 * KIB, "memcpy", "skewed", "2"),
    (4, 64 * MIB, f"memcpy,{ORDINARY}", "uniform", "1"),
]
# By value size, for one process that reads 100,000 keys uniformly.
HIT_TARGETS: dict[int, dict[str, float]] = {
    100: {"lmdb": 1.5, "file": 12, "redis": 50, "memcached": 50},
    KIB: {"file": 5, "redis": 20, "memcached": 20},
}
MEMCPY_TARGET = 0.7
SCALING_TARGET = 1.9

# value size, whether the store is full, peers, workers, targets for one worker
Writes = list[tuple[int, bool, str, str, dict[str, float]]]
PUTS: Writes = [
    (100, True, ORDINARY, "1", {"file": 1.5}),
    (KIB, True, ORDINARY, "1", {"file": 1.5}),
    (KIB, True, "lmdb,file", "2", {}),
    (4 * KIB, True, "lmdb,file", "1", {}),
    (256 * KIB, True, ORDINARY, "1", {}),
]
MISSES: Writes = [
    (100, False, "redis", "1", {"redis": 5}),
    (100, True, "redis", "1", {"redis": 5}),
    (100, False, "redis", "2", {}),
]
FULL_STORE = 64 * MIB

PRUNE_SECONDS_TARGET = 3
PRUNE_WRITER_P99_NS = 5e6
STALL_NS = 20e6


def rounds(bench: Bench) -> int:
    return 3 if bench.quick else 9


def beside_sekali(results: list[Result]) -> Iterator[tuple[Result, Result]]:
    """The driver lists sekali before the peers that did the same work."""
    for result in results:
        if result["peer"] == "sekali":
            ours = result
        else:
            yield ours, result


def processes(result: Result) -> str:
    return ", two processes" if result["workers"] == 2 else ""


def hits(bench: Bench) -> Iterator[Row]:
    for keys, value_size, peers, access, workers in QUICK_HITS + ([] if bench.quick else MORE_HITS):
        results = bench.measure(
            "hit", keys=keys, size=value_size, peers=f"sekali,{peers}", access=access,
            workers=workers, limit=max(GIB, 4 * keys * value_size), rounds=rounds(bench),
        )
        for ours, theirs in beside_sekali(results):
            targets = {"memcpy": MEMCPY_TARGET}
            if (keys, ours["access"], workers) == (100_000, "uniform", "1"):
                targets |= HIT_TARGETS.get(value_size, {})
            work = f"{size(value_size)}, {keys:,} keys, {ours['access']}{processes(ours)}"
            yield bench.compare(work, theirs["peer"], ours, theirs, targets.get(theirs["peer"]))


def scaling(bench: Bench) -> Iterator[Row]:
    for threads, kind in enumerate(["processes", "threads"]):
        for keys, access in (100_000, "uniform,skewed"), (1000, "uniform,hot"):
            results = bench.measure(
                "hit", keys=keys, access=access, workers="1,2", threads=threads,
                rounds=rounds(bench),
            )
            for one, two in zip(results[::2], results[1::2]):
                pattern = one["access"]
                work = "one hot key" if pattern == "hot" else f"{keys:,} keys, {pattern}"
                gain = 2 * one["mean"] / two["mean"]
                verdict = bench.judge(f"{SCALING_TARGET}x", gain >= SCALING_TARGET)
                yield f"{work}, {kind}", times(one), times(two), factor(gain), verdict


def writes(bench: Bench, case: str, table: Writes) -> Iterator[Row]:
    limit = FULL_STORE // 4 if bench.quick else FULL_STORE
    for value_size, full, peers, workers, targets in table[:2] if bench.quick else table:
        results = bench.measure(
            case, keys=min(100_000, limit // value_size), size=value_size, full=int(full),
            peers=f"sekali,{peers}", workers=workers, limit=limit if full else GIB,
            rounds=rounds(bench),
        )
        for ours, theirs in beside_sekali(results):
            store = f"full store of {size(limit)}" if full else "store with room"
            work = f"{size(value_size)}, {store}{processes(ours)}"
            yield bench.compare(work, theirs["peer"], ours, theirs, targets.get(theirs["peer"]))


def puts(bench: Bench) -> Iterator[Row]:
    return writes(bench, "put", PUTS)


def misses(bench: Bench) -> Iterator[Row]:
    return writes(bench, "miss", MISSES)


def upstream(bench: Bench) -> Iterator[Row]:
    alone, _, ours = bench.measure(
        "hit", keys=10_000, peers="sekali,redis,shared", rounds=rounds(bench))
    yield bench.compare("local hit, 100 B", "sekali with no upstream", ours, alone, 0.9)
    for value_size in 100, 4 * KIB:
        ours, bare = bench.measure("upstream", keys=2000, size=value_size, rounds=rounds(bench))
        yield bench.compare(f"upstream hit, {size(value_size)}", "a bare `GET`", ours, bare, 0.67)


def wake(bench: Bench) -> Iterator[Row]:
    ours, bare, with_file = bench.measure("wake", rounds=rounds(bench))
    work = "commit 100 B, wake the waiter, read"
    yield bench.compare(work, "`flock` alone, with no value", ours, bare, 1)
    yield bench.compare(work, "`flock`, and the value in a file", ours, with_file, 1)


def bystander(result: Result) -> Row:
    return [duration(result[name]) for name in ("took", "p50", "p99", "worst")]


def stalls(bench: Bench) -> Iterator[Row]:
    value_size = (40 if bench.quick else 400) * MIB
    for call in "hit", "put":
        result, = bench.measure("large", size=value_size, call=call)
        verdict = bench.judge(f"worst under {duration(STALL_NS)}", result["worst"] < STALL_NS)
        yield f"put {size(value_size)}", call, *bystander(result), verdict
    keys = MANY_KEYS // 10 if bench.quick else MANY_KEYS
    allowed_ns = PRUNE_SECONDS_TARGET * 1e9 * keys / MANY_KEYS
    for expired in 100, 50:
        lines = bench.measure("prune", keys=keys, expired=expired, call="put")
        result = lines[0] | lines[1]
        verdicts = (
            bench.judge(f"under {duration(allowed_ns)}", result["took"] < allowed_ns),
            bench.judge(
                f"p99 under {duration(PRUNE_WRITER_P99_NS)}", result["p99"] < PRUNE_WRITER_P99_NS
            ),
        )
        work = f"prune {result['pruned']:,} of {keys:,} entries"
        yield work, "put", *bystander(result), "; ".join(verdicts)


def script_rows(bench: Bench, script: str, *interpreter: object) -> Iterator[Row]:
    output = run(*interpreter, Path(__file__).with_name(script), *["--quick"] * bench.quick)
    for line in output.splitlines():
        work, peer, *figures, target = line.split("\t")
        ours, theirs = (dict(zip(("p50", "p99"), map(float, figures[at:]))) for at in (0, 2))
        yield bench.compare(work, peer, ours, theirs, float(target) if target else None)


def python(bench: Bench) -> Iterator[Row]:
    path = f"PYTHONPATH={bench.build}/contrib/python"
    return script_rows(bench, "python_bench.py", "env", path, sys.executable, "-B")


def python_memory(bench: Bench) -> Iterator[Row]:
    command = "env", f"PYTHONPATH={bench.build}/contrib/python", sys.executable, "-B"
    script = Path(__file__).with_name("python_memory.py")
    for line in run(*command, script, *["--quick"] * bench.quick).splitlines():
        work, whole, taken = line.split("\t")
        verdict = bench.judge("under a tenth", int(taken) < int(whole) / 10)
        yield work, size(int(whole)), size(int(taken)), verdict


def php_options(bench: Bench) -> list[str]:
    settings = [
        f"extension={bench.build}/contrib/php/sekali.so", "extension=apcu", "apc.enable_cli=1",
        "apc.shm_size=1G", "apc.entries_hint=200000", "memory_limit=1G",
    ]
    return ["-n", *(f"-d{each}" for each in settings)]


def php(bench: Bench) -> Iterator[Row]:
    return script_rows(bench, "php_bench.php", "php", *php_options(bench))
