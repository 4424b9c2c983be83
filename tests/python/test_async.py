"""Coroutine functions and afetch()."""

import asyncio
import inspect
import os
from pathlib import Path

import pytest
import sekali


def test_tasks_share_one_computation_that_outlives_its_caller(cache):
    calls = []

    async def main():
        started, released = asyncio.Event(), asyncio.Event()

        @cache.memoize(ignore=["started", "released"])
        async def slow(number):
            calls.append(number)
            started.set()
            await released.wait()
            return [number]

        assert inspect.iscoroutinefunction(slow)
        first = asyncio.create_task(slow(1))
        await started.wait()
        others = [asyncio.create_task(slow(1)) for _ in range(200)]
        await asyncio.sleep(0)
        first.cancel()
        others.pop().cancel()
        released.set()
        assert await asyncio.gather(*others) == [[1]] * 199
        assert calls == [1] and await slow.refresh(1) == [1] and calls == [1, 1]

    asyncio.run(main())


def test_waiting_for_another_process_leaves_the_loop_free(project, cache):
    project.script('cache.fetch("n", {}, lambda: print("computing") or sys.stdin.readline())')
    owner = project.start()
    assert owner.stdout.readline() == "computing\n"

    async def main():
        waiter = asyncio.create_task(cache.afetch("n", {}, lambda: asyncio.sleep(0, "own")))
        for _ in range(5):
            await asyncio.sleep(0.01)
        assert not waiter.done()
        owner.stdin.write("theirs\n")
        owner.stdin.flush()
        return await waiter

    assert asyncio.run(main()) == "theirs\n"


def test_its_own_tasks_and_threads_count_and_others_do_not(cache):
    async def read(name):
        return Path(name).read_text()

    @cache.memoize
    async def both():
        await asyncio.sleep(0.01)
        return await asyncio.gather(read("a"), asyncio.to_thread(Path.read_text, Path("b")))

    async def main():
        task = asyncio.create_task(both())
        while not task.done():
            os.system(":")
            await read("c")
            await asyncio.sleep(0)
        return await task

    for name in "abc":
        Path(name).write_text("1")
    for name, expected in ("c", ["1", "1"]), ("a", ["2", "1"]), ("b", ["2", "2"]):
        Path(name).write_text("2")
        assert asyncio.run(main()) == expected
        Path("c").write_text(name)
        assert both.explain()


def test_an_exception_reaches_the_caller_and_frees_the_key(cache):
    @cache.memoize
    async def divide(number):
        return 1 / number

    for _ in range(2):
        with pytest.raises(ZeroDivisionError):
            asyncio.run(divide(0))
    assert cache.stats()["compute_failures"] == 2


def test_a_refresh_that_raises_gives_the_stale_value(cache):
    async def fail():
        raise OSError("down")

    options = {"ttl": "1h", "stale": "1h"}
    for name, fetch in (
        ("a", lambda: cache.fetch("a", {}, lambda: 1 / 0, **options)),
        ("b", lambda: asyncio.run(cache.afetch("b", {}, fail, **options))),
    ):
        cache.put(name, {}, "old", ttl=0, stale="1h")
        with pytest.warns(sekali.CacheWarning, match="stale value"):
            assert fetch() == "old"
