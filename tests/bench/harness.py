"""Runs the programs that measure, and prints their results as Markdown."""

import contextlib
import json
import os
import signal
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
PEER_NAMES = {
    "lmdb": "bare LMDB", "file": "a file per key", "redis": "Redis", "memcpy": "`memcpy`",
}

Command = Sequence[object]
Result = dict[str, Any]
Row = Sequence[str]


class Failure(Exception):
    """A program failed, or did not do the job that was to be timed."""


def run_together(
    commands: Iterable[Command], stdin: Path | None = None, stdout: int = subprocess.PIPE
) -> list[str]:
    """Each one's output. If interrupted, lets them tidy up before it gives way."""
    children: list[subprocess.Popen[str]] = []
    try:
        for command in commands:
            with open(stdin or os.devnull, "rb") as source:
                children.append(subprocess.Popen(
                    [str(word) for word in command], stdin=source, stdout=stdout,
                    stderr=subprocess.PIPE, text=True, process_group=0,
                ))
        outputs = [child.communicate() for child in children]
    finally:
        for child in children:
            if child.poll() is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(child.pid, signal.SIGINT)
                child.communicate()
    for child, (_, errors) in zip(children, outputs):
        if child.returncode:
            raise Failure(f"{child.args!r} gave {child.returncode}: {errors.strip()}")
    return [output for output, _ in outputs]


def run(*command: object) -> str:
    return run_together([command])[0]


def parse(output: str) -> list[Result]:
    return [json.loads(line) for line in output.splitlines()]


@dataclass
class Bench:
    build: Path
    memory: Path  # scratch directories, in tmpfs and on a disk
    disk: Path
    quick: bool
    traces: list[Path]
    requests: int
    verdicts: list[bool] = field(default_factory=list)

    @property
    def sekali(self) -> Path:
        return self.build / "src/cli/sekali"

    def driver(self, case: str, **settings: object) -> Command:
        words = [f"{name}={value}" for name, value in settings.items()]
        return [self.build / "tests/bench/driver", case, *words]

    def measure(self, case: str, **settings: object) -> list[Result]:
        return parse(run(*self.driver(case, **settings)))

    def measure_in_pairs(
        self, case: str, settings: Sequence[Result], stdin: Path | None = None
    ) -> Iterator[list[Result]]:
        """For counts, which a neighbour does not disturb as it does times."""
        for start in range(0, len(settings), 2):
            pair = enumerate(settings[start:start + 2])
            commands = [self.driver(case, cpu=cpu, **each) for cpu, each in pair]
            yield from map(parse, run_together(commands, stdin))

    def judge(self, target: str, met: bool) -> str:
        self.verdicts.append(met)
        return f"{target}: {'met' if met else '**missed**'}"

    def compare(
        self, work: str, peer: str, ours: Result, theirs: Result, target: float | None = None
    ) -> Row:
        """The ratio is of means where there are any, else of medians."""
        basis = "mean" if "mean" in ours else "p50"
        ratio = theirs[basis] / ours[basis]
        verdict = self.judge(f"{target:g}x", ratio >= target) if target else ""
        return work, PEER_NAMES.get(peer, peer), times(ours), times(theirs), factor(ratio), verdict


def comparison(figures: str) -> Row:
    return "Work", "Peer", f"sekali: {figures}", f"Peer: {figures}", "Speed ratio", "Target"


def factor(ratio: float) -> str:
    return f"{ratio:.2f}x" if ratio < 10 else f"{ratio:,.0f}x" if ratio >= 100 else f"{ratio:.1f}x"


def scaled(number: float, step: int, units: Sequence[str]) -> str:
    while number >= step and len(units) > 1:
        number, units = number / step, units[1:]
    return f"{number:.{4 if number >= 999.5 else 3}g} {units[0]}"


def duration(nanoseconds: float) -> str:
    return scaled(nanoseconds, 1000, ["ns", "µs", "ms", "s"])


def size(byte_count: float) -> str:
    return scaled(byte_count, KIB, ["B", "KiB", "MiB", "GiB"])


def times(result: Result) -> str:
    return " / ".join(duration(result[name]) for name in ("mean", "p50", "p99") if name in result)


def print_table(title: str, columns: Row, rows: Iterable[Row]) -> None:
    """Row by row, as they are measured."""
    print(f"\n### {title}\n")
    for row in columns, ["---"] * len(columns):
        print("|", " | ".join(row), "|", flush=True)
    for row in rows:
        print("|", " | ".join(row), "|", flush=True)
