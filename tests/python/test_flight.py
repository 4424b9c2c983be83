"""One computation for many threads and processes."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import sekali

TIMEOUT_SECONDS = 120
OWNER = """
    def compute():
        if os.fork() == 0:
            sys.stdin.read()  # a child that outlives its parent
            os._exit(0)
        print("computing")
        return sys.stdin.readline()
    print(cache.fetch("n", {}, compute))
"""


class Computation:
    """A fetch of the key {} in a thread, whose computation lasts until finish()."""

    def __init__(self, cache, outcome, **policy):
        self.outcome = outcome
        self.started, self.released = threading.Event(), threading.Event()
        self.future = ThreadPoolExecutor(1).submit(cache.fetch, "n", {}, self.run, **policy)
        assert self.started.wait(TIMEOUT_SECONDS)

    def run(self):
        self.started.set()
        self.released.wait(TIMEOUT_SECONDS)
        return self.outcome()

    def finish(self):
        self.released.set()
        return self.future.result(TIMEOUT_SECONDS)


def while_waiting(action, wait, caller="fetch"):
    """Calls wait(), and action() from a signal handler once that is inside a wait of the cache.

    Python runs a handler between instructions or when asked. So when two ticks in a row find the
    caller at the same instruction, the waiting call has asked.
    """
    seen = []

    def tick(_, frame):
        seen.append((frame, frame.f_lasti))
        if frame.f_code.co_name == caller and seen[-2:] == [seen[-1]] * 2:
            signal.setitimer(signal.ITIMER_REAL, 0)
            action()

    previous = signal.signal(signal.SIGALRM, tick)
    signal.setitimer(signal.ITIMER_REAL, 0.002, 0.002)
    try:
        return wait()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


def test_32_processes_compute_once(project, cache):
    project.script("""
        import multiprocessing, time
        @cache.memoize()
        def slow():
            time.sleep(0.05)
            return os.getpid()
        def work():
            barrier.wait()
            os.write(1, b"%d\\n" % slow())
        barrier = multiprocessing.Barrier(32)
        for _ in range(32):
            multiprocessing.get_context("fork").Process(target=work).start()
    """)
    results = project.run()
    assert len(results) == 32 and len(set(results)) == 1
    assert cache.stats()["misses"] == 1


def held_writer(cache, **options):
    """A function that writes the file that it is given, once it is released."""
    started, released = threading.Semaphore(0), threading.Event()

    @cache.memoize(**options)
    def write(path):
        started.release()
        released.wait(TIMEOUT_SECONDS)
        Path(path).write_text("written")
        return os.urandom(8)

    return write, started, released


@pytest.mark.parametrize("name, exists", [("out", False), ("out", True), (Path("out"), False)])
def test_waiters_get_the_result_of_a_call_that_writes_its_argument(cache, name, exists):
    if exists:
        Path(name).write_text("older")
    write, started, released = held_writer(cache)
    owner = ThreadPoolExecutor(1).submit(write, name)
    assert started.acquire(timeout=TIMEOUT_SECONDS)
    result = while_waiting(released.set, lambda: write(name), caller="<lambda>")
    assert result == owner.result(TIMEOUT_SECONDS) == write(name)
    stats = cache.stats()
    assert (stats["computed"], stats["unstored_input_changed"]) == (1, 0)


@pytest.mark.parametrize("forgets", [True, False])
def test_a_removal_ends_a_call_that_writes_its_argument(cache, forgets):
    write, started, released = held_writer(cache)
    owner = ThreadPoolExecutor(1).submit(write, "out")
    assert started.acquire(timeout=TIMEOUT_SECONDS)
    assert write.forget("out") if forgets else cache.clear()
    released.set()
    assert owner.result(TIMEOUT_SECONDS) != write("out")


def test_a_forget_after_the_argument_is_written_ends_the_call(cache):
    written, released = threading.Event(), threading.Event()

    @cache.memoize()
    def write(path):
        Path(path).write_text("written")
        written.set()
        released.wait(TIMEOUT_SECONDS)
        return os.urandom(8)

    owner = ThreadPoolExecutor(1).submit(write, "out")
    assert written.wait(TIMEOUT_SECONDS) and write.forget("out")
    released.set()
    assert owner.result(TIMEOUT_SECONDS) != write("out")


@pytest.mark.parametrize("texts", [["new"], ["new", "old"]], ids=["edited", "put back"])
def test_a_call_that_writes_its_argument_hides_no_edit_of_a_declared_file(cache, texts):
    Path("declared").write_text("old")
    write, started, released = held_writer(cache, files="declared")
    with pytest.warns(sekali.CacheWarning, match="changed"):
        owner = ThreadPoolExecutor(1).submit(write, "out")
        assert started.acquire(timeout=TIMEOUT_SECONDS)
        for text in texts:
            Path("declared").unlink()
            Path("declared").write_text(text)
        os.utime("declared", (1, 1))
        released.set()
        owner.result(TIMEOUT_SECONDS)
    assert not write.explain("out")


def test_different_keys_do_not_wait_for_each_other(cache):
    everyone = threading.Barrier(64)

    @cache.memoize()
    def meet(number):
        everyone.wait(TIMEOUT_SECONDS)
        return number

    with ThreadPoolExecutor(64) as pool:
        assert list(pool.map(meet, range(64))) == list(range(64))


def test_threads_that_share_functions_get_their_own_results(cache):
    text = cache.memoize()(lambda parts: "".join(parts) * 1000)
    arguments = [[str(number % 50)] * 300 for number in range(200)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(text, arguments)) == [text.__wrapped__(item) for item in arguments]
    assert cache.stats()["misses"] == 50


@pytest.mark.parametrize("ttl", [None, 0.001])
def test_a_waiter_releases_the_gil_and_gets_the_result(cache, ttl):
    owner = Computation(cache, lambda: "owner", ttl=ttl)
    result = while_waiting(owner.released.set, lambda: cache.fetch("n", {}, str, ttl=ttl))
    assert result == owner.finish() == "owner"
    assert cache.stats()["coalesced"] == 1


def test_a_waiter_takes_over_from_an_owner_that_raises(cache):
    owner = Computation(cache, lambda: 1 / 0)
    assert while_waiting(owner.released.set, lambda: cache.fetch("n", {}, lambda: 2)) == 2
    with pytest.raises(ZeroDivisionError):
        owner.finish()
    assert cache.get("n", {}) == 2


def test_a_waiter_goes_ahead_when_the_result_cannot_be_stored(cache):
    with pytest.warns(sekali.CacheWarning, match="pickle"):
        owner = Computation(cache, threading.Lock)
        assert while_waiting(owner.released.set, lambda: cache.fetch("n", {}, lambda: 2)) == 2
        owner.finish()


def test_a_waiter_takes_over_from_a_killed_owner(project, cache):
    project.script(OWNER)
    owner = project.start()
    assert owner.stdout.readline() == "computing\n"
    assert while_waiting(owner.kill, lambda: cache.fetch("n", {}, lambda: 2)) == 2
    assert cache.stats()["takeovers"] == 1
    owner.stdin.close()


def test_a_waiter_computes_at_its_deadline(cache):
    owner = Computation(cache, lambda: "owner")
    assert cache.fetch("n", {}, lambda: "waiter", wait=0.02) == "waiter"
    assert owner.finish() == "owner"
    assert cache.stats()["wait_timeouts"] == 1


def test_ctrl_c_ends_a_wait(cache):
    owner = Computation(cache, lambda: "owner")
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        while_waiting(lambda: os.kill(os.getpid(), signal.SIGINT),
                      lambda: cache.fetch("n", {}, str))
    signal.signal(signal.SIGINT, previous)
    assert not owner.future.done()
    assert owner.finish() == cache.get("n", {})


def test_a_stale_value_is_served_during_its_refresh(cache):
    cache.put("n", {}, "old", ttl=0, stale="1h")
    owner = Computation(cache, lambda: "new", ttl="1h", stale="1h")
    assert cache.fetch("n", {}, str, ttl="1h", stale="1h") == "old"
    assert owner.finish() == cache.get("n", {}) == "new"


def test_a_put_or_delete_during_the_computation_stands(cache):
    for change, left in (lambda: cache.delete("n", {}), None), (lambda: cache.put("n", {}, 2), 2):
        owner = Computation(cache, lambda: 1)
        assert change()
        assert owner.finish() == 1
        assert cache.get("n", {}) == left


def test_recursion_and_a_key_nested_in_itself(cache):
    @cache.memoize()
    def fib(number):
        return number if number < 2 else fib(number - 1) + fib(number - 2)

    assert fib(100) == 354224848179261915075
    assert cache.stats()["misses"] == 101
    assert cache.fetch("n", {}, lambda: cache.fetch("n", {}, lambda: 1) + 1) == 2


def test_a_child_asks_for_its_parents_key(project):
    project.script("""
        import subprocess
        def compute():
            return subprocess.check_output([sys.executable, "main.py", "child"]).decode()
        print(cache.fetch("n", {}, (lambda: "child") if sys.argv[1:] else compute))
    """)
    assert project.run() == ["child"]


def test_two_processes_nest_keys_in_opposite_orders(project):
    project.script("""
        def compute():
            print("computing")
            sys.stdin.readline()
            return cache.fetch(sys.argv[2], {}, lambda: "inner")
        print(cache.fetch(sys.argv[1], {}, compute))
    """)
    both = [project.start("main.py", *order) for order in ("AB", "BA")]
    assert [process.stdout.readline() for process in both] == ["computing\n"] * 2
    for process in both:
        print(file=process.stdin, flush=True)
    assert [project.finish(process) for process in both] == [["inner"]] * 2
