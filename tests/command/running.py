"""What the tests of `sekali run` share.

The files that steer or count a command are left out with --ignore.
"""

import os
import re
import select
import signal
import stat
import subprocess
import sys
import time

import pytest

PATIENCE_SECONDS = 60  # only a hang reaches it
COUNT = "echo >>runs; "
UNSEEN = ["--ignore=runs", "--ignore=gate"]


def sh(script):
    return ["sh", "-c", script]


def python(source):
    return [sys.executable, "-ISc", source]


def compile_c(directory, source, *flags):
    subprocess.run(["gcc", *flags, "-o", directory / "program", "-xc", "-"], check=True,
                   input=source.encode())
    return "./program"


class Runner:
    """Calls `sekali run -v`, and splits its line from the command's standard error."""

    def __init__(self, sekali):
        self.sekali = sekali

    def __call__(self, *args, **options):
        done = self.sekali("run", "-v", *UNSEEN, *args, **options)
        line = re.search(rb"sekali: ((HIT|MISS|BYPASS).*)\n", done.stderr)
        assert line, done.stderr
        done.line, done.verdict = line[1].decode(), line[2].decode()
        done.stderr = done.stderr.replace(line[0], b"")
        return done

    def expect(self, verdict, args, options):
        done = self(*args, **options)
        assert done.verdict == verdict, done.line
        return done

    def hit(self, *args, **options):
        return self.expect("HIT", args, options)

    def miss(self, *args, **options):
        return self.expect("MISS", args, options)

    def bypass(self, *args, **options):
        return self.expect("BYPASS", args, options)

    def caches(self, *args, **options):
        """A miss, and then a hit that looks the same."""
        first, second = self.miss(*args, **options), self.hit(*args, **options)
        assert (first.stdout, first.stderr) == (second.stdout, second.stderr)
        return first

    def settles(self, *args, **options):
        """As caches(), for a command that looks for its outputs before it writes them."""
        first = self.miss(*args, **options)
        if self(*args, **options).verdict != "HIT":
            self.hit(*args, **options)
        return first

    def start(self, *args, **options):
        return self.sekali.start("run", *UNSEEN, *args, bufsize=0, **options)

    def count(self):
        """How often COUNT has run."""
        path = self.sekali.cwd / "runs"
        return len(path.read_bytes()) if path.exists() else 0


class Gate:
    """Commands stop at `Gate.WAIT`, and each `open()` lets one of them on."""

    WAIT = "read _ <gate; "

    def __init__(self, directory):
        os.mkfifo(directory / "gate")
        self.descriptor = os.open(directory / "gate", os.O_RDWR)

    def open(self, count=1):
        os.write(self.descriptor, b"\n" * count)


@pytest.fixture
def run(sekali):
    return Runner(sekali)


@pytest.fixture
def gate(tmp_path):
    made = Gate(tmp_path)
    yield made
    made.open(100)
    os.close(made.descriptor)


def read_line(stream):
    assert select.select([stream], [], [], PATIENCE_SECONDS)[0]
    return stream.readline()


def finish(process):
    """Its status, standard output and standard error."""
    out, err = process.communicate(timeout=PATIENCE_SECONDS)
    return process.returncode, out, err


def until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def is_running(pid):
    try:
        with open(f"/proc/{pid}/stat") as status:
            return status.read().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def is_waiting(process):
    """Whether it sleeps on a futex, which is how `run` waits for another's result."""
    with open(f"/proc/{process.pid}/wchan") as channel:
        return "futex" in channel.read()


def until_waiting(*processes):
    for process in processes:
        until(lambda: is_waiting(process))


def attach_interruptible(terminal):
    """A test that runs as a background job has SIGINT ignored."""
    options = terminal.attach()
    attach = options["preexec_fn"]
    options["preexec_fn"] = lambda: (attach(), signal.signal(signal.SIGINT, signal.SIG_DFL))
    return options


def snapshot(root):
    def describe(path):
        mode = path.lstat().st_mode
        if stat.S_ISLNK(mode):
            return os.readlink(path)
        return mode, stat.S_ISREG(mode) and path.read_bytes()

    return {path.relative_to(root): describe(path) for path in [root, *root.rglob("*")]}


def write(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


def follows(run, command, *changes):
    """Each change is a shell line and what the miss must name. Every answer is the uncached one."""
    def check(done):
        plain = subprocess.run(command, cwd=run.sekali.cwd, env=run.sekali.env, capture_output=True)
        assert (done.stdout, done.stderr) == (plain.stdout, plain.stderr)

    run.settles(*command)
    for change, named in changes:
        assert run.sekali.shell(change).returncode == 0
        done = run.settles(*command)
        assert named in done.line.partition("; not stored")[0], change
        check(done)


def write_program(path, script):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
