"""Measures sekali beside its peers, and prints tables in Markdown. A missed target is reported;
only a section that fails makes the exit status 1."""

import argparse
import os
import platform
import re
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import calls
import commands
import room
import web
from harness import Bench, Failure, Row, comparison, print_table, run, size

LOOP = "mean / p50 / p99"
PAIR = "p50 / p99"
PROCESSES = ["Work", "Peer", "sekali", "Peer", "Time ratio", "Target"]
SECTIONS: dict[str, tuple[str, Row, Callable[[Bench], Iterator[Row]]]] = {
    "hits": ("Hits from C", comparison(LOOP), calls.hits),
    "scaling": (
        "Hits of 100 B from two workers",
        ["Work", f"One: {LOOP}", f"Each of two: {LOOP}", "Throughput ratio", "Target"],
        calls.scaling,
    ),
    "puts": ("Puts", comparison(LOOP), calls.puts),
    "misses": ("Whole misses", comparison(LOOP), calls.misses),
    "wake": ("Waking a waiter", comparison(PAIR), calls.wake),
    "upstream": ("With an upstream", comparison("[mean /] p50 / p99"), calls.upstream),
    "python": ("Python", comparison(PAIR), calls.python),
    "frames": (
        "Private memory of a frame in Python", ["Work", "Frame", "Taken", "Target"],
        calls.python_memory,
    ),
    "php": ("PHP", comparison(PAIR), calls.php),
    "page": (
        "A page under nginx and php-fpm, in requests a second",
        ["Workers", "sekali", "APCu", "Ratio", "Target"],
        web.page,
    ),
    "adapters": ("Adapters", comparison(PAIR), web.adapters),
    "run": ("Start-up of `sekali run`", PROCESSES, commands.start_up),
    "hashing": ("Input files of `sekali run`", PROCESSES, commands.hashing),
    "traces": (
        "Hit ratios",
        ["Trace", "Limit", "sekali", "Redis", "memcached", "Lead in points", "Target"],
        room.traces,
    ),
    "once": (
        "Several callers fetch one trace",
        ["Trace", "Requests each", "Keys", "Computed exactly once", "Waits", "Target"],
        room.once,
    ),
    "density": (
        "Share of the limit that holds values",
        ["Limit", "Values", "Median", "Lowest", "Target"],
        room.density,
    ),
    "stalls": (
        "Small calls during a long job",
        ["Job", "Other process", "Job took", "Call p50", "Call p99", "Worst call", "Target"],
        calls.stalls,
    ),
    "growth": (
        "Growth",
        ["Growth", "Work", "Time", "Time ratio", "Peak resident memory", "Target"],
        commands.growth,
    ),
}
NEED_TRACES = {"traces", "once"}
DEFAULT_REQUESTS = 200_000
STOP_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tests/bench/run", description=__doc__)
    add = parser.add_argument
    add("sections", nargs="*", metavar="SECTION", help=f"of {', '.join(SECTIONS)} (default: all)")
    add("--quick", action="store_true", help="fewer, smaller and shorter cases")
    add("--trace", action="append", default=[], type=Path, metavar="FILE.xz",
        help="a trace to replay; may be repeated")
    add("--requests", type=int, default=DEFAULT_REQUESTS, metavar="N",
        help="replay each trace's first N requests; 0 for all (default: %(default)s)")
    add("--build", type=Path, required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_intermixed_args()
    for name in arguments.sections:
        if name not in SECTIONS:
            parser.error(f"no section is called {name}; choose from {', '.join(SECTIONS)}")
        if name in NEED_TRACES and not arguments.trace:
            parser.error(f"the section {name} needs --trace")
    for trace in arguments.trace:
        if not trace.is_file():
            parser.error(f"there is no trace at {trace}")
    if arguments.requests < 0:
        parser.error("--requests cannot be negative")
    return arguments


def describe_machine(bench: Bench) -> str:
    cpu = re.search(r"Model name: *(.*)", run("env", "LC_ALL=C", "lscpu"))
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    filesystem = run("df", "--output=fstype", bench.disk).split()[-1]
    versions = [run(*command).split() for command in (
        (bench.sekali, "--version"), ("redis-server", "--version"), ("memcached", "--version"),
    )]
    return (
        f"{cpu[1] if cpu else platform.machine()}, {len(os.sched_getaffinity(0))} CPUs, "
        f"{size(memory)} of RAM, Linux {platform.release().split('-')[0]}, input files on "
        f"{filesystem}, load {os.getloadavg()[0]:.1f} at the start. sekali {versions[0][1]}, "
        f"Redis {versions[1][2].removeprefix('v=')}, memcached {versions[2][1]}."
    )


def report(bench: Bench, names: list[str]) -> int:
    print(describe_machine(bench))
    failed = []
    for name in names:
        if name in NEED_TRACES and not bench.traces:
            print(f"{name}: skipped, for want of --trace", file=sys.stderr)
            continue
        title, columns, rows = SECTIONS[name]
        start = time.monotonic()
        try:
            print_table(title, columns, rows(bench))
            print(f"{name}: {time.monotonic() - start:.0f} s", file=sys.stderr)
        except Failure as failure:
            print(f"{name}: {failure}", file=sys.stderr)
            failed.append(name)
    print(f"\nTargets met: {sum(bench.verdicts)} of {len(bench.verdicts)}.")
    if failed:
        print(f"Sections that failed: {', '.join(failed)}.")
    return 1 if failed else 0


def stop(number: int, _frame: object) -> None:
    for each in STOP_SIGNALS:  # a second Ctrl-C must not cut the tidying short
        signal.signal(each, signal.SIG_IGN)
    sys.exit(128 + number)


def main() -> int:
    arguments = parse_arguments()
    for each in STOP_SIGNALS:
        signal.signal(each, stop)
    for name in [name for name in os.environ if name.startswith("SEKALI_")]:
        del os.environ[name]
    with (
        tempfile.TemporaryDirectory(prefix="sekali-bench-", dir="/dev/shm") as memory,
        tempfile.TemporaryDirectory(prefix="sekali-bench-", dir="/var/tmp") as disk,
    ):
        bench = Bench(
            arguments.build, Path(memory), Path(disk), arguments.quick, arguments.trace,
            arguments.requests,
        )
        return report(bench, arguments.sections or list(SECTIONS))


if __name__ == "__main__":
    sys.exit(main())
