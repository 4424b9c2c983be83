"""What a memoized function finds itself reading, writing and asking."""

import csv
import datetime
import functools
import glob
import logging.handlers
import multiprocessing.pool
import os
import queue
import random
import socket
import sqlite3
import ssl
import subprocess
import tempfile
import threading
import time
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import pytest
import sekali

DATA = Path("data")


def read():
    return Path("data/a.csv").read_text()


def on_a_new_thread():
    texts = []
    thread = threading.Thread(target=lambda: texts.extend([read()]))
    thread.start()
    thread.join()
    return texts


def by_way_of_a_temporary_file():
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "copy").write_text(read())
        return (Path(folder) / "copy").read_text()


READERS = {
    "literal": read,
    "joined": lambda day="a": (DATA / f"{day}.csv").read_text(),
    "folder": lambda folder="data": [Path(folder, name).read_text() for name in os.listdir(folder)],
    "pattern": lambda: [Path(name).read_text() for name in glob.glob("d*/*.csv")],
    "size": lambda: os.path.getsize("data/a.csv"),
    "thread": on_a_new_thread,
    "temporary": by_way_of_a_temporary_file,
}


@pytest.fixture
def data(cache):
    DATA.mkdir()
    (DATA / "a.csv").write_text("1")
    return DATA / "a.csv"


def assert_follows(memoized, *changes):
    """After each change it gives what the bare function does, and then hits."""
    seen = [memoized()]
    for change in changes:
        assert memoized.explain()
        change()
        seen.append(memoized())
        assert seen[-1] == memoized.__wrapped__() != seen[-2]


@pytest.mark.parametrize("reader", READERS)
def test_an_edit_is_a_miss(cache, data, reader):
    assert_follows(cache.memoize(READERS[reader]), lambda: data.write_text("22"))


def test_explain_names_the_file(cache, data):
    memoized = cache.memoize(read)
    memoized()
    data.write_text("2")
    assert memoized.explain().reason == "data/a.csv changed"


def test_absence_listings_and_variables(cache, data, monkeypatch):
    monkeypatch.delenv("STAGE", raising=False)
    look = cache.memoize(lambda: (os.path.exists("b"), os.listdir(DATA), os.getenv("STAGE")))
    stage = functools.partial(monkeypatch.setenv, "STAGE")
    assert_follows(look, Path("b").touch, data.unlink, lambda: stage(""), lambda: stage("live"))


def test_a_variable_that_native_code_reads(cache, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", "none")
    load = cache.memoize(lambda: ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_default_certs())
    load()
    assert load.explain()
    monkeypatch.setenv("SSL_CERT_FILE", "other")
    assert "SSL_CERT_FILE" in load.explain().reason


def test_a_listed_environment(cache, monkeypatch):
    inner = cache.memoize(lambda: [name for name in os.environ if name.startswith("SHOP_")])
    inner()
    assert_follows(cache.memoize(lambda: inner()), lambda: monkeypatch.setenv("SHOP_A", "1"))


def test_written_files_are_there_after_each_call(cache):
    export = cache.memoize(ignore="dst")(lambda dst: Path(dst).write_text("x"))
    for name in "a", "b", "a":
        export(name)
        assert export.explain(name)
        Path(name).unlink()
        export(name)
        assert Path(name).read_text() == "x"
    export("c")
    assert Path("c").exists()


class Exporter:
    pass


TARGET = "a"


def export_to_a_global():
    Path(TARGET).write_text("x")


@pytest.mark.parametrize("place", ["global", "closure", "nested", "attribute", "keyword", "inner"])
def test_what_is_ignored_may_name_the_file_to_write(cache, monkeypatch, place):
    name, options, exporter = "a", {"calls": 0, "paths": {}}, Exporter()

    def by_options():
        options["calls"] += 1
        Path(f"{options['paths']['day']:c}").write_text("x")

    inner = cache.memoize(ignore="TARGET")(export_to_a_global)
    ignored, function, arguments = {
        "global": ("TARGET", export_to_a_global, ()),
        "closure": ("name", lambda: Path(name).write_text("x"), ()),
        "nested": ("options", by_options, ()),
        "attribute": ("Exporter.name", lambda job: Path(job.name).write_text("x"), (exporter,)),
        "keyword": ("to", lambda **rest: Path(rest["to"]).write_text("x"), ()),
        "inner": ((), lambda: inner(), ()),
    }[place]
    export = cache.memoize(ignore=ignored)(function)
    for name in "ab":
        monkeypatch.setitem(globals(), "TARGET", name)
        options["paths"]["day"], exporter.name = ord(name), name
        keywords = {"to": name} if place == "keyword" else {}
        assert name == "a" or "may name a file" in export.explain(*arguments, **keywords).reason
        export(*arguments, **keywords)
        assert Path(name).exists() and export.explain(*arguments, **keywords)


def test_ignore_files(cache, data):
    @cache.memoize(ignore_files="*.log")
    def logged():
        with open("job.log", "a") as log:
            log.write("ran")
        return read()

    assert logged() == logged() == "1" and Path("job.log").read_text() == "ran"


@pytest.mark.parametrize("inner_hits", [False, True])
def test_a_caller_follows_the_results_that_it_used(cache, data, inner_hits):
    rate = cache.memoize(read)
    if inner_hits:
        rate()
    cache.put("n", {}, 1)
    report = cache.memoize(lambda: (rate(), cache.get("n", {})))
    assert_follows(report, lambda: data.write_text("2"), lambda: cache.put("n", {}, 2))


def test_a_caller_expires_with_the_results_that_it_used(cache):
    rate = cache.memoize(ttl=0.05)(lambda: datetime.datetime.now())
    report = cache.memoize(lambda: rate())
    first = report()
    time.sleep(0.07)
    assert report() != first


@pytest.mark.parametrize("is_filled", [False, True])
def test_a_file_behind_a_functools_cache(cache, data, is_filled):
    config = functools.cache(read)
    if is_filled:
        config()
    scaled = cache.memoize(lambda factor: config() * factor)
    assert [scaled(1), scaled(2), scaled(1)] == ["1", "11", "1"] and cache.stats()["hits"] == 1
    data.write_text("2")
    assert scaled(3) == "111"
    config.cache_clear()
    assert [scaled(3), scaled(2)] == ["222", "22"]


def test_a_functools_cache_that_holds_a_generator(cache):
    numbers = functools.cache(lambda: (item for item in [1, 1]))
    numbers()

    def ask():
        return next(numbers())

    with pytest.warns(sekali.CacheWarning, match="had kept.*ttl="):
        cache.memoize(ask)()
    timed = cache.memoize(ttl="1h")(ask)
    assert timed() == 1 and timed.explain()


def test_a_failure_of_the_outside_world_is_not_kept_by_the_caller(cache):
    def fall_back():
        try:
            return cache.fetch("n", {}, lambda: connect() or 1 / 0, ttl="1h")
        except ZeroDivisionError:
            return 0

    with pytest.warns(sekali.CacheWarning, match="outside world.*ttl="):
        assert cache.memoize(fall_back)() == 0


def test_a_relative_name_that_a_library_makes_absolute(cache, monkeypatch):
    tables = cache.memoize(
        lambda: sqlite3.connect("../db").execute("select name from sqlite_master").fetchall())
    for name in "ab":
        os.makedirs(f"{name}/run")
        sqlite3.connect(f"{name}/db").executescript(f"create table {name}(x)")
        with monkeypatch.context() as patch:
            patch.chdir(f"{name}/run")
            assert tables() == [(name,)] and tables.explain()


def test_workers_that_were_started_before(cache, data):
    jobs = queue.Queue()
    done = threading.Semaphore(0)

    def work():
        for texts in iter(jobs.get, None):
            texts.append(read())
            done.release()

    @cache.memoize
    def by_queue():
        texts = []
        jobs.put(texts)
        done.acquire()
        return texts

    with ThreadPoolExecutor(2) as pool:
        pool.submit(work)
        pool.submit(int).result()
        try:
            assert_follows(by_queue, lambda: data.write_text("2"))
            by_pool = cache.memoize(lambda: pool.submit(read).result())
            assert_follows(by_pool, lambda: data.write_text("3"))
        finally:
            jobs.put(None)


def by_thread(function):
    results = []
    thread = threading.Thread(target=lambda: results.append(function()))
    thread.start()
    thread.join()
    return results[0]


@pytest.mark.parametrize("outer", ["fetch", "memoize"])
@pytest.mark.parametrize("way", ["thread", "executor", "pool", "queue"])
def test_results_that_are_used_on_other_threads(cache, data, outer, way):
    jobs, results = queue.Queue(), queue.SimpleQueue()
    rate = cache.memoize(tags="rates")(read)
    rate()
    with ThreadPoolExecutor(2) as executor, multiprocessing.pool.ThreadPool(1) as pool:
        executor.submit(lambda: [results.put(job()) for job in iter(jobs.get, None)])
        executor.submit(int).result()
        compute = {
            "thread": lambda: by_thread(rate),
            "executor": lambda: executor.submit(rate).result(),
            "pool": lambda: pool.apply(rate),
            "queue": lambda: jobs.put(rate) or results.get(),
        }[way]
        report = functools.partial(cache.fetch, "n", "k", compute)
        if outer == "memoize":
            report = cache.memoize(ignore="<lambda>.results")(compute)
        try:
            assert report() == report() == "1"
            data.write_text("2")
            assert report() == "2"
            computed = cache.stats()["computed"]
            assert report() == "2" and cache.stats()["computed"] == computed
            cache.invalidate("rates")
            assert report() == "2" and cache.stats()["computed"] == computed + 2
        finally:
            jobs.put(None)


def test_a_fetch_that_logs_to_a_queue_inherits_nothing_from_other_threads(cache):
    log, barrier = logging.Logger("site"), threading.Barrier(2)
    log.addHandler(logging.handlers.QueueHandler(queue.Queue()))
    steps = barrier.wait, lambda: cache.increment("n", "visits"), barrier.wait
    thread = threading.Thread(target=lambda: [step() for step in steps])
    thread.start()
    cache.fetch("n", "k", lambda: [log.error("working"), barrier.wait(), barrier.wait()] and 1)
    thread.join()
    assert cache.get("n", "k") == 1


def test_other_threads_and_logs_do_not_count(cache, data):
    barrier, log = threading.Barrier(2), logging.Logger("job")
    log.addHandler(logging.FileHandler("job.log", delay=True))
    log.handlers[0].setFormatter(logging.Formatter("%(asctime)s"))

    @cache.memoize
    def quiet():
        log.error("working")
        barrier.wait()
        barrier.wait()

    steps = barrier.wait, lambda: os.system(":"), read, barrier.wait
    thread = threading.Thread(target=lambda: [step() for step in steps])
    thread.start()
    quiet()
    thread.join()
    data.write_text("2")
    assert quiet.explain()


def in_a_pool():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply(read)


def connect():
    with socket.create_server(("127.0.0.1", 0)) as server:
        socket.create_connection(server.getsockname()).close()


@pytest.mark.filterwarnings("ignore:.*use of fork")
@pytest.mark.parametrize("function, words, is_program", [
    (lambda: subprocess.check_output(["cat", "data/a.csv"]), "ran cat", True),
    (lambda: os.system(":"), "ran sh", True),
    (in_a_pool, "process", True),
    (connect, "network", False),
    (lambda: datetime.datetime.now(), "time of day", False),
    (lambda: datetime.datetime.today(), "time of day", False),
    (lambda: time.strftime("%F"), "time of day", False),
])
def test_what_cannot_be_seen_needs_an_option(cache, data, function, words, is_program):
    memoized = cache.memoize(function)
    with pytest.warns(sekali.CacheWarning, match=f"{words}.*ttl=") as caught:
        memoized(), memoized()
    assert [item.category for item in caught].count(sekali.CacheWarning) == 1
    for options, is_enough in ({"files": data}, is_program), ({"ttl": sekali.FOREVER}, True):
        covered = cache.memoize(**options)(function)
        covered()
        assert bool(covered.explain()) == is_enough
    assert not memoized.explain()


@pytest.mark.filterwarnings("ignore:.*use of fork")
def test_connections_and_pools_that_were_open_before(cache, data):
    def ask_the_pool():
        return pool.submit(read).result()

    near, far = socket.socketpair()
    with near, far, ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        pool.submit(int).result()
        with pytest.warns(sekali.CacheWarning, match="used a connection"):
            cache.memoize(ignore="near")(lambda: near.send(b"ask"))()
        with pytest.warns(sekali.CacheWarning, match="pool of processes"):
            assert cache.memoize(ask_the_pool)() == "1"


def test_today_is_in_the_key(project):
    project.script("""
        from datetime import date
        today = cache.memoize(lambda: date.today())
        print(today() == date.today() and today.explain().hit)
    """)
    assert [project.run(TZ=zone) for zone in ("A-13", "B+12")] == [["True"]] * 2


def test_files_as_a_function(cache, data):
    @cache.memoize(files=lambda day: f"data/{day}.csv")
    def cat(day="a", program="cat"):
        return subprocess.check_output([program, f"data/{day}.csv"])

    assert_follows(cache.memoize(lambda: cat()), lambda: data.write_text("2"))
    assert_follows(cat, lambda: data.write_text("3"))


def test_files_that_match_nothing(cache, data):
    with pytest.warns(sekali.CacheWarning, match="nothing matches 'data/{day}.csv'"):
        assert cache.memoize(files="data/{day}.csv")(read)() == "1"


@pytest.mark.parametrize("seed", range(10))
def test_random_steps_agree_with_an_uncached_run(cache, seed):
    def run(steps, root):
        seen = []
        for verb, name, other in steps:
            name, other = root + name, root + other
            try:
                if verb == "write":
                    Path(name).write_text(repr(seen))
                elif verb == "rename":
                    os.rename(name, other)
                else:
                    seen.append(Path(name).read_text() if verb == "read" else os.path.isfile(name))
            except FileNotFoundError:
                seen.append(None)
        return seen

    dice, memoized = random.Random(seed), cache.memoize(run)
    verbs = "read", "read", "probe", "write", "rename"
    steps = [(dice.choice(verbs), *dice.sample("abcde", 2)) for _ in range(4)]
    for root in "cached", "bare":
        Path(root).mkdir()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", sekali.CacheWarning)
        for turn in range(30):
            name, action = dice.choice("abcde"), dice.random()
            for path in Path("cached", name), Path("bare", name):
                if action < 0.3:
                    path.write_text(str(turn % 3))
                elif action < 0.4:
                    path.unlink(missing_ok=True)
            assert memoized(steps, "cached/") == run(steps, "bare/")
            cached, bare = ({path.name: path.read_text() for path in Path(root).iterdir()}
                            for root in ("cached", "bare"))
            assert cached == bare


def test_the_number_of_variables(cache, monkeypatch):
    count = cache.memoize(lambda: len(os.environ))
    before = count()
    monkeypatch.setenv("SEKALI_TEST_ONE_MORE", "1")
    assert count() == before + 1


def test_files_is_advised_only_where_it_helps(cache):
    def run():
        return os.system("true")

    with pytest.warns(sekali.CacheWarning, match="give it a ttl=$"):
        cache.memoize(lambda: datetime.datetime.now())()
    with pytest.warns(sekali.CacheWarning, match="give it a ttl=$"):
        cache.fetch("n", "k", lambda: cache.increment("n", "count"))
    with pytest.warns(sekali.CacheWarning, match="in files="):
        cache.memoize(run)()


def copy():
    Path("copy").write_text(read())


def copy_in_a_process():
    worker = multiprocessing.get_context("fork").Process(target=copy)
    worker.start()
    worker.join()


@pytest.mark.filterwarnings("ignore:.*use of fork")
@pytest.mark.parametrize("export", [copy_in_a_process, lambda: os.system("cp data/a.csv copy")])
def test_the_advice_for_another_process_keeps_what_it_writes(cache, data, export):
    with pytest.warns(sekali.CacheWarning, match=r"files=.*os\.stat\(\) of each file that it wr"):
        cache.memoize(export)()

    @cache.memoize(files=data)
    def advised():
        export()
        os.stat("copy")

    for text in "1", "2", "1":
        data.write_text(text)
        advised()
        assert Path("copy").read_text() == text and advised.explain()
    Path("copy").unlink()
    assert not advised.explain()


def test_a_ttl_is_not_advised_for_standard_input(project):
    project.script("cache.memoize(lambda: sys.stdin.read())()")
    _, errors = project.start().communicate("rows")
    assert "pass it as an argument" in errors and "ttl=" not in errors


@pytest.mark.parametrize("place", ["variable", "method", "attribute", "writer", "argument"])
def test_an_output_file_that_was_opened_before(cache, place):
    exporter = Exporter()
    with open("out", "w") as out:
        exporter.out, write, writer = out, out.write, csv.writer(out, lineterminator="")
        function, *arguments = {
            "variable": [lambda: out.write("x")],
            "method": [lambda: write("x")],
            "attribute": [lambda job: job.out.write("x"), exporter],
            "writer": [lambda: writer.writerow("x")],
            "argument": [lambda file: file.write("x"), out],
        }[place]
        export = cache.memoize(function)
        with pytest.warns(sekali.CacheWarning, match="open it inside the function"):
            export(*arguments), export(*arguments)
    assert Path("out").read_text() == "xx"


def test_streams_that_are_only_logs(cache):
    with open("job.log", "a") as log, open(os.devnull, "w") as null:
        logged = cache.memoize(ignore="log")(lambda: log.write("x") + null.write("x"))
        assert logged() == 2 and logged.explain()


def read_with_time():
    return read(), os.path.getmtime("data/a.csv")


@pytest.mark.parametrize("function", [
    read_with_time,
    lambda: (read(), (DATA / "a.csv").stat().st_mtime),
    lambda reader=read_with_time: reader(),
    functools.partial(lambda reader: reader(), read_with_time),
])
def test_the_time_of_a_file_that_is_also_read(cache, data, function):
    assert_follows(cache.memoize(function), lambda: os.utime(data, (1, 1)))


def test_a_touch_is_no_miss_for_code_that_names_no_time(cache, data):
    memoized = cache.memoize(lambda: os.path.exists("data/a.csv") and read())
    memoized()
    os.utime(data, (1, 1))
    assert memoized.explain()


def test_fileinput_takes_its_files_from_the_command_line(project):
    project.write("a", "1")
    project.write("b", "2")
    project.script("""
        import fileinput
        print(cache.memoize(lambda: "".join(fileinput.input()))())
    """)
    assert [project.run("main.py", name) for name in "ab"] == [["1"], ["2"]]


def test_notebook_messages_and_loguru_do_not_count(project):
    """Both libraries are stood in for by the parts that a computation meets."""
    project.write("site-packages/jupyter_client/session.py", """
        import datetime
        def utcnow():
            return datetime.datetime.now()
    """)
    project.write("site-packages/loguru/_logger.py", """
        class Logger:
            def __init__(self, name):
                self.sink = open(name, "a")
            def info(self, text):
                self.sink.write(text)
    """)
    project.script("""
        sys.path.append(os.path.abspath("site-packages"))
        from jupyter_client.session import utcnow
        from loguru._logger import Logger
        logger = Logger("job.log")
        report = cache.memoize(lambda: logger.info(str(utcnow())))
        print(report(), report.explain().hit)
    """)
    assert project.run() == ["None", "True"]
