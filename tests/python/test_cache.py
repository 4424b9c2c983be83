"""Values, policies, fields, and a store that cannot be used."""

import datetime
import inspect
import itertools
import os
import pickle
import subprocess
import sys
import threading
import time

import pytest
import sekali

VALUES = [None, False, True, b"", b"\x80\x05N.", "", "é\ud800", "x" * 300, bytearray(b"x"), [], 0.0,
          -0.0, 1e300, 0, 255, 256, 65535, 65536, -1, 2**31, -2**31, 2**70, (1,), bytes(3 << 20)]


class Fragile:
    def __reduce__(self):
        return self.revive, ()

    @staticmethod
    def revive():
        raise ImportError("the class has moved")


def test_values_come_back_as_they_were(cache):
    for index, value in enumerate(VALUES):
        assert cache.put("n", {"index": index}, value)
        for found in (cache.get("n", {"index": index}, default="missing"),
                      cache.fetch("n", {"index": index}, lambda: "computed")):
            assert pickle.dumps(found) == pickle.dumps(value)
        assert cache.delete("n", {"index": index})
        assert cache.get("n", {"index": index}, default="missing") == "missing"


def test_fields_that_differ_give_different_keys(cache):
    values = [1, 1.0, True, "1", b"1", 0.0, -0.0, None, 2**64, 2**65, "é", "\udcc3\udca9", {1}, {2},
              datetime.date(2020, 1, 1), datetime.date(2020, 1, 2), {"a": 1}, ["a", 1]]
    keys = [{}, {"a": "a:b", "b": "c"}, {"a": "a", "b": "b:c"}]
    keys += [{"a": value} for value in values] + [{"a": [value]} for value in values]
    for _ in range(2):
        for index, fields in enumerate(keys):
            assert cache.fetch("n", fields, lambda: index) == index
    assert cache.stats()["hits"] == len(keys)
    assert cache.get("n", {"b": "c", "a": "a:b"}) == 1


def test_a_field_without_a_fingerprint(cache):
    loop = []
    loop += loop, loop
    for name, value in ("lock", threading.Lock()), ("loop", loop):
        with pytest.warns(sekali.CacheWarning, match=f"'{name}'") as caught:
            assert cache.fetch("n", {name: value}, lambda: 1) == 1
            assert not cache.put("n", {name: value}, 1)
            assert not cache.delete("n", {name: value})
        assert [warning.filename for warning in caught] == [__file__]


def test_a_mutated_result_does_not_reach_the_cache(cache):
    make = cache.memoize()(lambda: [1])
    for _ in range(3):
        result = make()
        assert result == [1]
        result.append(2)


def test_a_value_that_no_longer_unpickles_is_replaced(cache):
    assert cache.put("n", {}, Fragile())
    assert cache.get("n", {}, "missing") == "missing"
    assert cache.fetch("n", {}, lambda: 1) == 1
    assert cache.get("n", {}) == 1


@pytest.mark.parametrize("value, cause", [(threading.Lock(), "pickle"),
                                          (bytes(17 << 20), "17 MiB.* 16 MiB.*resize -s .* 64M")],
                         ids=["unpicklable", "large"])
def test_a_value_that_cannot_be_stored(cache, value, cause):
    with pytest.warns(sekali.CacheWarning, match=cause):
        assert cache.fetch("n", {}, lambda: value) is value
        assert cache.put("n", {}, "older")
        assert not cache.put("n", {}, value)
    assert cache.get("n", {}) is None


def test_an_exception_is_not_stored(cache):
    divide = cache.memoize()(lambda number: 1 / number)
    for _ in range(2):
        with pytest.raises(ZeroDivisionError):
            divide(0)
    assert (cache.stats()["compute_failures"], cache.stats()["entries"]) == (2, 0)


def test_both_ttls_apply(cache):
    cache.put("n", {"ttl": "none"}, 1)
    cache.put("n", {"ttl": "short"}, 1, ttl=0.001)
    time.sleep(0.03)
    assert cache.get("n", {"ttl": "short"}) is None
    for ttl in 0, 0.005, "5ms", datetime.timedelta(milliseconds=5):
        assert cache.get("n", {"ttl": "none"}, ttl=ttl) is None
    for ttl in 3600, "1h", datetime.timedelta(days=1), sekali.FOREVER, "forever", 1e30:
        assert cache.get("n", {"ttl": "none"}, ttl=ttl) == 1


def test_refresh_forget_explain_and_verify(cache):
    ticks = itertools.count()

    def tick(number):
        """Counts."""
        return next(ticks)

    f = cache.memoize(ignore="ticks")(tick)
    assert not f.explain(1)
    assert [f(1), f(1), f.refresh(number=1), f(1)] == [0, 0, 1, 1]
    assert str(f.explain(1)) == "HIT" and f.explain(1).age_seconds < 60
    assert f.forget(1) and f(1) == 2
    assert cache.memoize(ignore="ticks", verify=1)(tick)(1) == 3
    assert cache.stats()["verify_mismatches"] == 1
    assert (f.__name__, f.__doc__, str(inspect.signature(f))) == ("tick", "Counts.", "(number)")


def test_an_unusable_store_computes_and_says_why_once(tmp_path):
    (tmp_path / "file").touch()
    cache = sekali.Cache(tmp_path / "file/store")
    assert not cache.status and "file/store" in str(cache.status)
    double = cache.memoize()(lambda number: number * 2)
    with pytest.warns(sekali.CacheWarning, match="file/store") as caught:
        assert [double(1), double(1)] == [2, 2]
    assert len(caught) == 1
    with pytest.warns(sekali.CacheWarning):
        assert cache.fetch("n", {}, lambda: 1) == 1
        assert not cache.put("n", {}, 1)
    assert cache.get("n", {}, 5) == 5 and not cache.delete("n", {}) and cache.stats() == {}
    assert "file/store" in double.explain(1).reason


def test_a_function_outlives_its_cache_object(store):
    double = sekali.Cache(store).memoize()(lambda number: number * 2)
    assert double(1) == 2 and double.explain(1)
    assert sekali.Cache(store).status and sekali.Cache(store).path == str(store)


@pytest.mark.parametrize("call, error, words", [
    (lambda cache: sekali.Cache(cache.path, max_size="lots"), ValueError, "'lots' is not a size"),
    (lambda cache: sekali.Cache(cache.path, max_size=1000), ValueError, "from 4M to 64G"),
    (lambda cache: cache.memoize(ttl="soon"), ValueError, "ttl='soon'"),
    (lambda cache: cache.memoize(wait=-1), ValueError, "wait must be zero or more"),
    (lambda cache: cache.memoize(stale=float("nan")), ValueError, "stale must be zero or more"),
    (lambda cache: cache.memoize(ttl=True), TypeError, "ttl must be seconds"),
    (lambda cache: cache.memoize(verify=50), ValueError, "from 0 to 1"),
    (lambda cache: cache.memoize(env="A=1"), ValueError, "env takes names"),
    (lambda cache: cache.get("n", {1: 1}), TypeError, "name must be a str"),
    (lambda cache: cache.get("n\0", {}), ValueError, "NUL"),
    (lambda cache: cache.get("n", 7), TypeError, "fields must be a dict"),
    (lambda cache: cache.fetch("n", {}, 5), TypeError, "compute must be callable"),
])
def test_wrong_usage_names_the_cause(cache, call, error, words):
    with pytest.raises(error, match=words):
        call(cache)


def test_a_hit_on_plain_arguments_runs_no_python_code(cache):
    f = cache.memoize()(lambda *args: len(args) * Fragile.__name__)
    f(1, "a", [1.5])
    events = []
    sys.setprofile(lambda frame, event, _: events.append(event))
    f(1, "a", [1.5])
    sys.setprofile(None)
    assert "call" not in events


def test_disable_computes_without_a_warning(store):
    script = "import sekali; print(sekali.Cache().memoize()(lambda x: x)(1))"
    env = {**os.environ, "SEKALI_STORE": str(store), "SEKALI_DISABLE": "1"}
    assert subprocess.check_output([sys.executable, "-Werror", "-c", script], env=env) == b"1\n"
    assert not store.exists()
