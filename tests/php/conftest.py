"""Fixtures that run PHP with the extension: on the command line, and under a private php-fpm."""

import functools
import os
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

TIMEOUT_SECONDS = 60  # only a hang reaches it
PRELUDE = Path(__file__).with_name("prelude.php")


def until(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


@functools.cache
def built_in_extensions(program):
    return subprocess.check_output([program, "-n", "-m"], text=True).lower().split()


class Arrival:
    """A script that is held in meet()."""

    def __init__(self, connection):
        self.connection = connection
        connection.settimeout(TIMEOUT_SECONDS)
        self.point, pid = connection.makefile().readline().split()
        self.pid = int(pid)

    def release(self, answer=""):
        self.connection.sendall(answer.encode() + b"\n")


class Running:
    """A script that has been started."""

    def __init__(self, process, has_headers=False):
        self.process = process
        self.has_headers = has_headers
        self.log = ""

    def body(self, status=0):
        out, log = self.process.communicate(timeout=TIMEOUT_SECONDS)
        self.log = log.decode(errors="replace")
        assert status in (None, self.process.returncode), (out, self.log)
        assert "runtime error:" not in self.log and "AddressSanitizer" not in self.log, self.log
        return out.partition(b"\r\n\r\n")[2] if self.has_headers else out

    def output(self, status=0):
        return self.body(status).decode()


class Php:
    """Runs scripts after prelude.php, in the directory that holds the store."""

    def __init__(self, store):
        self.program = os.environ["SEKALI_PHP"]
        self.store = store
        self.directory = store.parent
        self.log = ""  # of the latest call
        self.started = []
        self.arrivals = []
        self.scripts = 0
        self.meeting = socket.socket(socket.AF_UNIX)
        self.meeting.bind(str(self.directory / "meeting"))
        self.meeting.listen(128)
        self.meeting.settimeout(TIMEOUT_SECONDS)
        self.env = {
            "PATH": os.environ["PATH"],
            "SEKALI_STORE": str(store),
            "MEETING": self.meeting.getsockname(),
        }
        self.sanitizer_env = {}
        if "SEKALI_PHP_PRELOAD" in os.environ:
            self.sanitizer_env = {
                "LD_PRELOAD": os.environ["SEKALI_PHP_PRELOAD"],
                "ASAN_OPTIONS": "verify_asan_link_order=0:detect_leaks=0",
                # PHP's own heap would hide overruns; tracking keeps memory_limit working.
                "USE_ZEND_ALLOC": "0",
                "USE_TRACKED_ALLOC": "1",
            }
        self.ini = {
            "extension": os.environ["SEKALI_PHP_EXTENSION"],
            "auto_prepend_file": shutil.copy(PRELUDE, self.directory),
            "display_errors": "1",
            "html_errors": "0",
            "error_reporting": "-1",
            "include_path": "/usr/share/php",  # Debian's libraries, under any PHP
        }

    def options(self, ini=None, extensions=()):
        settings = [f"-d{name}={value}" for name, value in {**self.ini, **(ini or {})}.items()]
        missing = [name for name in extensions if name not in built_in_extensions(self.program)]
        return ["-n", *settings, *(f"-dextension={name}" for name in missing)]

    def script(self, code):
        self.scripts += 1
        path = self.directory / f"script{self.scripts}.php"
        path.write_text("<?php\n" + code)
        return path

    def spawn(self, command, env):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        self.started.append(subprocess.Popen(command, env=env, cwd=self.directory, **pipes))
        return self.started[-1]

    def start(self, code, ini=None, extensions=(), env=None):
        command = [self.program, *self.options(ini, extensions), self.script(code)]
        return Running(self.spawn(command, {**self.env, **self.sanitizer_env, **(env or {})}))

    def __call__(self, code, prints="", **options):
        """Runs it to its end. Warnings go to stdout, so a stray one fails the comparison."""
        running = self.start(code, **options)
        assert running.output() == prints
        self.log = running.log

    def peer(self, *args, **options):
        command = [os.environ["SEKALI_PHP_PEER"], *args]
        return subprocess.check_output(command, env=self.env, cwd=self.directory, **options)

    def await_waiters(self, count):
        until(lambda: int(self.peer("waiters")) == count)

    def expect(self, point):
        self.arrivals.append(Arrival(self.meeting.accept()[0]))
        assert self.arrivals[-1].point == point
        return self.arrivals[-1]

    def close(self):
        for process in self.started:
            process.kill()
            process.wait()
        for arrival in self.arrivals:
            arrival.connection.close()
        self.meeting.close()


class Fpm:
    """A php-fpm of the test's own, on a unix socket."""

    def __init__(self, php, workers, user=None, ini=None, extensions=()):
        self.php = php
        self.socket = php.directory / "fpm.socket"
        config = php.directory / "fpm.conf"
        config.write_text(
            f"[global]\nerror_log = {php.directory}/fpm.log\n"
            f"[test]\nlisten = {self.socket}\nclear_env = no\n"
            f"pm = static\npm.max_children = {workers}\n" + (f"user = {user}\n" if user else "")
        )
        cli = Path(php.program)
        program = cli.parent.parent / "sbin" / cli.name.replace("php", "php-fpm")
        if not program.exists():
            pytest.skip("this PHP has no php-fpm")
        command = [program, "-F", "-R", "-y", config, *php.options(ini, extensions)]
        self.master = subprocess.Popen(
            command, env={**php.env, **php.sanitizer_env}, start_new_session=True
        )

    def listens(self):
        assert self.master.poll() is None
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(self.socket)) == 0

    def request(self, script, **parameters):
        env = {"REQUEST_METHOD": "GET", "SCRIPT_FILENAME": str(script), **parameters}
        command = [shutil.which("cgi-fcgi"), "-bind", "-connect", self.socket]
        return Running(self.php.spawn(command, env), has_headers=True)

    def start(self, code):
        return self.request(self.php.script(code))

    def __call__(self, code):
        return self.start(code).output()

    def close(self):
        os.killpg(self.master.pid, signal.SIGKILL)
        self.master.wait()


@pytest.fixture
def php(store):
    runner = Php(store)
    yield runner
    runner.close()


@pytest.fixture
def start_fpm(php):
    servers = []

    def start(workers, **options):
        servers.append(Fpm(php, workers, **options))
        until(servers[-1].listens)
        return servers[-1]

    yield start
    for server in servers:
        server.close()
