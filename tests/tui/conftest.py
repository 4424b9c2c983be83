"""Fixtures for the monitor: traffic to watch, and a tmux server of the test's own."""

import os
import re
import subprocess
import time

import pytest

TIMEOUT_SECONDS = 60


class Tmux:
    """One pane. Expectations poll its screen, so they wait no longer than they must."""

    def __init__(self, sekali):
        self.sekali = sekali
        self.socket = sekali.store.parent / "tmux"

    def __call__(self, *args, check=True):
        env = {k: v for k, v in self.sekali.env.items() if k not in ("TMUX", "NO_COLOR")}
        # The SIGCONT of a hangup can cancel the stop that LeakSanitizer waits for at exit.
        env["LSAN_OPTIONS"] = "detect_leaks=0"
        command = ["tmux", "-u", "-f", "/dev/null", "-S", self.socket, *args]
        return subprocess.run(
            command, env={**env, "LC_ALL": "C.UTF-8"}, cwd=self.sekali.cwd, check=check,
            capture_output=True, encoding="utf-8", timeout=TIMEOUT_SECONDS,
        ).stdout

    def start(self, *command, size=(80, 24)):
        self("new-session", "-d", "-x", str(size[0]), "-y", str(size[1]), "env", *command,
             ";", "set", "status", "off", ";", "set", "remain-on-exit", "on")
        self.resize(*size)

    def top(self, *args, env=(), size=(80, 24)):
        self.start(*env, "sekali", "top", "--interval", "100ms", *args, size=size)

    def resize(self, columns, rows):
        self("resize-window", "-x", str(columns), "-y", str(rows))

    def press(self, *keys):
        self("send-keys", *keys)

    def show(self, variable):
        return self("display-message", "-p", f"#{{{variable}}}").strip()

    def screen(self, *flags):
        return self("capture-pane", "-p", *flags)

    def wait(self, condition):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not condition(screen := self.screen()):
            assert time.monotonic() < deadline, f"the screen stayed:\n{screen}"
            time.sleep(0.02)
        return screen

    def expect(self, *patterns, without=()):
        def matches(screen):
            found = [bool(re.search(p, screen, re.MULTILINE)) for p in (*patterns, *without)]
            return found == [True] * len(patterns) + [False] * len(without)

        return self.wait(matches)


class Traffic:
    def __init__(self, sekali):
        self.sekali = sekali
        self.path = os.environ["SEKALI_TRAFFIC"]
        sekali.env["SEKALI_MAX_SIZE"] = "8M"

    def __call__(self, mode, count, *names):
        command = [self.path, mode, str(count), *names]
        subprocess.run(command, env=self.sekali.env, check=True, timeout=TIMEOUT_SECONDS)

    def hold(self, name):
        """Starts a caller of one key. It computes until its standard input is closed."""
        process = subprocess.Popen([self.path, "hold", "1", name], env=self.sekali.env,
                                   stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.sekali.started.append(process)
        return process


@pytest.fixture
def tmux(sekali):
    server = Tmux(sekali)
    yield server
    server("kill-server", check=False)


@pytest.fixture
def traffic(sekali):
    return Traffic(sekali)
