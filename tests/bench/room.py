"""The sections that count: hit ratios on traces, computations, and the limit's useful share."""

import lzma
from collections.abc import Iterator
from pathlib import Path

from harness import GIB, KIB, MIB, Bench, Failure, Result, Row, parse, run_together, size

TRACE_LIMITS = [limit * MIB for limit in (4, 8, 16, 32, 64)]
REQUEST_BYTES = 4
CHURN_LIMIT = 64 * MIB
SHARE_TARGET = 0.85  # for mixed sizes


def unpacked_traces(bench: Bench) -> Iterator[tuple[str, Path, int]]:
    """A label, a file of the requests to replay, and their number."""
    for trace in bench.traces:
        try:
            data = lzma.decompress(trace.read_bytes())
        except (OSError, lzma.LZMAError) as error:
            raise Failure(f"cannot unpack {trace}: {error}") from error
        total = len(data) // REQUEST_BYTES
        count = min(total, bench.requests or total)
        path = bench.memory / "trace"
        path.write_bytes(data[:count * REQUEST_BYTES])
        label = trace.name.split(".")[0] + (f", first {count:,}" if count < total else "")
        yield label, path, count


def hit_ratio(result: Result, limit: int) -> str:
    excess = f" (took {size(result['taken'])})" if result["taken"] > limit else ""
    return f"{result['hits'] / result['requests']:.3f}{excess}"


def traces(bench: Bench) -> Iterator[Row]:
    limits = TRACE_LIMITS[1:3] if bench.quick else TRACE_LIMITS
    for label, path, count in unpacked_traces(bench):
        cases = [
            {"peers": peers, "limit": limit, "keys": count}
            for limit in limits for peers in ("sekali,memcached", "redis")
        ]
        results = bench.measure_in_pairs("trace", cases, path)
        for limit, first, second in zip(limits, results, results):
            ours, memcached, redis = first + second
            rival = max(each["hits"] for each in (redis, memcached) if each["taken"] <= limit)
            lead = (ours["hits"] - rival) / count
            figures = [hit_ratio(each, limit) for each in (ours, redis, memcached)]
            verdict = bench.judge("no lower", lead >= 0)
            yield label, size(limit), *figures, f"{100 * lead:+.1f}", verdict


def once(bench: Bench) -> Iterator[Row]:
    for label, path, count in unpacked_traces(bench):
        for hosts, who in (0, "four processes"), (3, "three stores with an upstream"):
            command = bench.driver("once", keys=count, limit=8 * GIB, hosts=hosts)
            result, = parse(run_together([command], path)[0])
            figures = [f"{result[name]:,}" for name in ("requests", "keys", "once", "coalesced")]
            yield f"{label}, {who}", *figures, bench.judge("all", result["once"] == result["keys"])


def density(bench: Bench) -> Iterator[Row]:
    # Small values overflow the store many times in one round, and mixed ones settle slowly.
    mixed: Result = {"size": KIB, "largest": CHURN_LIMIT // 8, "rounds": 20}
    cases = [mixed, {"size": 100, "rounds": 2}]
    cases += [{"size": each, "rounds": 5} for each in (1024, 2100, 4096)]
    cases = [case | {"limit": CHURN_LIMIT} for case in cases if not bench.quick or case is mixed]
    for case, (result,) in zip(cases, bench.measure_in_pairs("density", cases)):
        sizes, verdict = f"{case['size']:,} B", ""
        if "largest" in case:
            sizes = f"{size(case['size'])} to {size(case['largest'])}"
            verdict = bench.judge(f"{SHARE_TARGET:.0%}", result["lowest"] >= SHARE_TARGET)
        shares = [f"{result[name]:.0%}" for name in ("median", "lowest")]
        yield size(CHURN_LIMIT), sizes, *shares, verdict
