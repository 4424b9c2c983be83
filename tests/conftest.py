"""Fixtures for the scenario tests: a private store, the command, and a real terminal."""

import fcntl
import json
import os
import re
import select
import shutil
import struct
import subprocess
import tempfile
import termios
import time
from pathlib import Path

import pytest

TIMEOUT_SECONDS = 60  # only a hang reaches it, however loaded the machine is


class Sekali:
    """The command under test, pointed at one store and run in one directory."""

    def __init__(self, store, cwd):
        self.path = os.path.abspath(os.environ["SEKALI"])
        self.store = store
        self.cwd = cwd
        self.env = {k: v for k, v in os.environ.items() if not k.startswith("SEKALI_")}
        self.env["SEKALI_STORE"] = str(store)
        self.env["PATH"] = os.path.dirname(self.path) + os.pathsep + os.environ["PATH"]
        self.started = []

    def _options(self, env, options):
        defaults = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "cwd": self.cwd}
        if "input" not in options:
            defaults["stdin"] = subprocess.DEVNULL
        merged = {k: v for k, v in {**self.env, **(env or {})}.items() if v is not None}
        return {**defaults, "env": merged, **options}

    def __call__(self, *args, status=0, env=None, **options):
        """Runs it and asserts its status, unless that is None. None in `env` unsets."""
        options = self._options(env, options)
        done = subprocess.run([self.path, *args], timeout=TIMEOUT_SECONDS, **options)
        assert status is None or done.returncode == status, (done.returncode, done.stderr)
        # A sanitizer exits 1, which is also the status of a miss.
        assert not re.search("Sanitizer|: runtime error: ", str(done.stderr)), done.stderr
        return done

    def start(self, *args, env=None, **options):
        """A Popen, which is killed if it outlives the test."""
        self.started.append(subprocess.Popen([self.path, *args], **self._options(env, options)))
        return self.started[-1]

    def shell(self, script, env=None, **options):
        """Runs a bash script that finds `sekali` on its PATH."""
        options = self._options(env, options)
        return subprocess.run(["bash", "-c", script], timeout=TIMEOUT_SECONDS, **options)

    def json(self, *args, **options):
        return json.loads(self(*args, "--json", **options).stdout)

    def stats(self, namespace=None):
        """`stats --json` as a dict: the whole store's, or one namespace's counters."""
        stats = self.json("stats")
        return stats if namespace is None else stats["namespaces"][namespace]


class Terminal:
    """A pseudo-terminal of 80x24. `output` holds all that has been read from it."""

    def __init__(self):
        self.master, self.slave = os.openpty()
        self.output = b""
        self.resize(80, 24)

    def resize(self, columns, rows):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def attach(self, *streams):
        """Popen options that make it the controlling terminal, and these streams (default: all)."""
        options = {name: self.slave for name in streams or ("stdin", "stdout", "stderr")}
        options["start_new_session"] = True
        options["preexec_fn"] = lambda: fcntl.ioctl(self.slave, termios.TIOCSCTTY, 0)
        return options

    def type(self, keys):
        os.write(self.master, keys)

    def read(self, seconds=0):
        """Takes what has been written, waiting that long for the first byte."""
        while select.select([self.master], [], [], seconds)[0]:
            self.output += os.read(self.master, 65536)
            seconds = 0
        return self.output

    def expect(self, text):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while text not in self.output:
            assert time.monotonic() < deadline, f"{text!r} is not in {self.output!r}"
            self.read(1)
        return self.output


@pytest.fixture
def store():
    """The path of a store that does not exist yet, in a fresh directory in RAM."""
    parent = Path(tempfile.mkdtemp(prefix="sekali-test-", dir="/dev/shm"))
    yield parent / "store"
    shutil.rmtree(parent)


@pytest.fixture
def sekali(store, tmp_path):
    command = Sekali(store, tmp_path)
    yield command
    for process in command.started:
        process.kill()
        process.wait()


@pytest.fixture
def terminal():
    opened = Terminal()
    yield opened
    os.close(opened.master)
    os.close(opened.slave)


@pytest.fixture
def seed(sekali):
    """Runs tests/cli/seed.c on the test's store."""
    def run(*args):
        subprocess.run([os.environ["SEKALI_SEED"], *args], env=sekali.env, check=True)
    return run
