"""The sections that time web applications: a whole page, and the adapters."""

import re
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from calls import php_options, script_rows
from harness import Bench, Failure, Row, factor, run

PAGE_TARGET = 1.5
WORKERS = 2
START_SECONDS = 20


@contextmanager
def serving(*command: object) -> Iterator[None]:
    server = subprocess.Popen([str(word) for word in command], stderr=subprocess.DEVNULL)
    try:
        yield
    finally:
        server.terminate()
        server.wait()


@contextmanager
def site(bench: Bench, max_requests: int) -> Iterator[str]:
    """The page's address, on a free port of the loopback interface."""
    here = bench.memory
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (here / "fpm.conf").write_text(
        f"[global]\nerror_log = {here}/fpm.log\n[page]\nlisten = {here}/fpm.socket\npm = static\n"
        f"pm.max_children = {WORKERS}\npm.max_requests = {max_requests}\n"
        f"env[SEKALI_STORE] = {here}/page\n"
    )
    spools = "".join(
        f"{kind}_temp_path {here}/{kind};"
        for kind in ("client_body", "fastcgi", "proxy", "scgi", "uwsgi")
    )
    (here / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {here}/nginx.pid; events {{}}"
        f"http {{ access_log off; {spools} server {{ listen 127.0.0.1:{port}; location / {{"
        f"fastcgi_pass unix:{here}/fpm.socket; fastcgi_param REQUEST_METHOD GET;"
        f"fastcgi_param QUERY_STRING $query_string;"
        f"fastcgi_param SCRIPT_FILENAME {Path(__file__).with_name('page.php')}; }} }} }}"
    )
    version = run("php", "-n", "-r", "echo PHP_MAJOR_VERSION, '.', PHP_MINOR_VERSION;")
    with (
        serving(f"/usr/sbin/php-fpm{version}", "-F", "-R", "-y", here / "fpm.conf",
                *php_options(bench), "-dzend_extension=opcache"),
        serving("/usr/sbin/nginx", "-e", here / "nginx.log", "-c", here / "nginx.conf"),
    ):
        deadline = time.monotonic() + START_SECONDS
        while not all((here / name).exists() for name in ("fpm.socket", "nginx.pid")):
            if time.monotonic() > deadline:
                raise Failure("nginx or php-fpm did not start")
            time.sleep(0.05)
        yield f"http://127.0.0.1:{port}/"


def requests_a_second(address: str) -> float:
    output = run("wrk", "--threads=1", "--connections=8", "--duration=1s", address)
    rate = re.search(r"Requests/sec: *([\d.]+)", output)
    if not rate or "Non-2xx" in output:
        raise Failure(f"the page failed: {output}")
    return float(rate[1])


def page(bench: Bench) -> Iterator[Row]:
    for max_requests in 0, 500:
        with site(bench, max_requests) as address:
            turns = [
                [requests_a_second(f"{address}?{cache}") for cache in ("sekali", "apcu")]
                for _ in range(2 if bench.quick else 5)
            ]
        ours, theirs = map(statistics.median, zip(*turns))
        life = f"{max_requests} requests each" if max_requests else "never replaced"
        verdict = bench.judge(f"{PAGE_TARGET}x", ours / theirs >= PAGE_TARGET)
        yield f"{WORKERS}, {life}", f"{ours:,.0f}", f"{theirs:,.0f}", factor(ours / theirs), verdict


def adapters(bench: Bench) -> Iterator[Row]:
    store = f"SEKALI_STORE={bench.memory}/adapters"
    yield from script_rows(bench, "adapters_bench.php", "env", store, "php", *php_options(bench))
    path = f"PYTHONPATH={bench.build}/contrib/python"
    yield from script_rows(bench, "django_bench.py", "env", store, path, sys.executable, "-B")
