"""Fixtures for the Python module. A warning that a test does not expect fails it."""

import os
import subprocess
import sys
import textwrap
import warnings

import pytest
import sekali

TIMEOUT_SECONDS = 120  # only a hang reaches it
PRELUDE = "import os, sys, sekali\ncache = sekali.Cache()\n"


class Project:
    """A directory of Python files that run against the test's store."""

    def __init__(self, root, store):
        self.root = root
        self.env = {**os.environ, "SEKALI_STORE": str(store), "PYTHONDONTWRITEBYTECODE": "1"}
        self.started = []

    def write(self, name, source):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(source))

    def script(self, source, name="main.py"):
        """A file in which `cache` is open."""
        self.write(name, PRELUDE + textwrap.dedent(source))

    def edit(self, name, old, new):
        source = (self.root / name).read_text()
        assert old in source
        (self.root / name).write_text(source.replace(old, new))

    def start(self, *args, **env):
        self.started.append(subprocess.Popen(
            [sys.executable, "-u", "-Werror::RuntimeWarning", *(args or ["main.py"])],
            cwd=self.root, env={**self.env, **env}, text=True,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE))
        return self.started[-1]

    def finish(self, process):
        output, errors = process.communicate(timeout=TIMEOUT_SECONDS)
        assert process.returncode == 0, errors
        return output.split()

    def run(self, *args, **env):
        """The words that it prints."""
        return self.finish(self.start(*args, **env))


@pytest.fixture(autouse=True)
def strict_warnings():
    with warnings.catch_warnings():
        warnings.simplefilter("error", sekali.CacheWarning)
        yield


@pytest.fixture
def cache(store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return sekali.Cache(store, max_size="32M")


@pytest.fixture
def project(store, tmp_path):
    made = Project(tmp_path, store)
    yield made
    for process in made.started:
        process.kill()
        process.wait()


@pytest.fixture
def is_new(cache):
    """is_new(value) passes it to a memoized function, and tells whether that had to compute."""
    calls = []

    @cache.memoize()
    def function(value):
        calls.append(None)

    def call(value):
        calls.clear()
        function(value)
        return bool(calls)

    return call
