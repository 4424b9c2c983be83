"""Arrays and frames, which are stored from their own buffers and come back mapped."""

import pickle
import random
import tracemalloc

import numpy as np
import pandas as pd
import sekali

MAKERS = [
    lambda: np.arange(1 << 20),
    lambda: np.arange(1 << 20).reshape(1024, -1).T,
    lambda: np.arange(1 << 20)[::2],
    lambda: np.arange(1 << 20).view("M8[s]"),
    lambda: np.arange(1000),
    lambda: np.array(["text", None] * 1000),
]


def test_arrays_come_back_equal_aligned_and_the_callers_own(cache):
    for make in MAKERS:
        assert cache.put("n", {}, make())
        first, second = cache.get("n", {}), cache.get("n", {})
        first.flat[0] = first.flat[1]
        assert cache.delete("n", {})
        assert second.dtype == make().dtype and np.array_equal(second, make())
        assert second.flags.aligned and second.strides == make().copy("K").strides


def test_a_frame_is_never_copied_in_the_process(cache):
    frame = pd.DataFrame(np.arange(1 << 20).reshape(-1, 4))
    frame["day"] = pd.date_range("2020", periods=len(frame), freq="s")
    tracemalloc.start()
    try:
        cache.fetch("n", {}, lambda: frame)
        hit = cache.get("n", {})
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 1 << 20 and hit.equals(frame)
    hit.iloc[0, 0] = -1
    assert cache.get("n", {}).equals(frame)


def test_a_function_that_gives_bytes_and_arrays_in_turn(cache):
    make = cache.memoize(lambda is_raw: b"x" * 100_000 if is_raw else np.ones(100_000))
    for _ in range(5):
        assert make(True) == make(True) == b"x" * 100_000
        array = make(False)
        assert array.all()
        array[0] = 0


def test_a_damaged_frame_of_parts_raises_and_never_reads_past_its_end():
    dice = random.Random(1)
    whole = b"".join(sekali._values._frame([[b""], [pickle.dumps(1)], [bytes(100)]]))
    refused = 0
    for _ in range(2000):
        damaged = bytearray(whole[:dice.randint(8, 2 * len(whole))])
        damaged[dice.randrange(min(32, len(damaged)))] = dice.randrange(256)
        try:
            assert sum(map(len, sekali._values._parts(memoryview(damaged)))) <= len(damaged)
        except ValueError:
            refused += 1
    assert 0 < refused < 2000
