"""Locks, counters, tags, clear, and objects that are kept between hits."""

import shutil
import sysconfig
import threading
import warnings

import pytest
import sekali

HAS_GIL = not sysconfig.get_config_var("Py_GIL_DISABLED")


def test_a_string_is_the_field_called_key(cache):
    cache.put("n", "caf\u00e9", 1)
    assert cache.get("n", {"key": "caf\u00e9"}) == 1


def test_sixteen_workers_lose_no_increment(project, cache):
    project.script("""
        print(cache.add("n", "lock", os.getpid()))
        for _ in range(2000):
            cache.increment("n", "count")
    """)
    workers = [project.start() for _ in range(16)]
    winners = [worker.pid for worker in workers if project.finish(worker) == ["True"]]
    assert cache.get_many("n", ["count", "none", "lock"]) == {0: 32000, 2: winners[0]}
    assert len(winners) == 1


def test_a_counter_keeps_its_first_ttl(cache):
    assert cache.increment("n", "c", create=False) is None and cache.ttl("n", "c") is None
    assert cache.increment("n", "c", ttl=100) == 1
    assert cache.increment("n", "c", -5, ttl="1h") == -4
    assert 50 < cache.ttl("n", "c") <= 100
    assert cache.touch("n", "c") and cache.ttl("n", "c") == sekali.FOREVER
    assert cache.touch("n", "c", ttl=0) and not cache.touch("n", "c")


@pytest.mark.parametrize("value", ["7", 1.5, True, 2**63 - 1, 2**63])
def test_what_cannot_be_counted_is_left_alone(cache, value):
    cache.put("n", "c", value)
    with pytest.warns(sekali.CacheWarning, match="integer"):
        assert cache.increment("n", "c") is None
    assert repr(cache.get("n", "c")) == repr(value)


def test_only_its_owner_releases_a_lock(cache):
    assert cache.add("n", "lock", b"mine") and not cache.add("n", "lock", ["theirs"])
    assert not cache.remove("n", "lock", b"theirs") and cache.remove("n", "lock", b"mine")
    assert cache.add("n", "lock", ["theirs"]) and cache.get("n", "lock") == ["theirs"]
    assert cache.remove("n", "lock") and not cache.remove("n", "lock")


def test_locks_past_their_share_are_refused(cache):
    with pytest.warns(sekali.CacheWarning):
        added = [cache.add("n", str(number), bytes(60000)) for number in range(100)]
    assert added[0] and not added[-1]
    assert cache.add("n", "spare", bytes(60000), evictable=True)


def test_tags_are_inherited(cache):
    prices = {1: 10, 2: 20}

    @cache.memoize(tags=lambda product: f"product:{product}", ignore="prices")
    def price(product, currency="EUR"):
        return prices[product]

    def page():
        return cache.fetch("page", "all", lambda: [price(1), price(2)], tags=["shop"])

    assert price(1) == 10 and page() == [10, 20]
    for product, expected in (1, [11, 20]), (2, [11, 21]):
        prices[product] += 1
        assert page() != expected
        assert cache.invalidate("other", f"product:{product}")
        assert page() == expected
    cache.invalidate("shop")
    assert cache.get("page", "all") is None and price.explain(1)


def test_new_tags_do_not_find_untagged_results(cache):
    def function():
        return 1

    cache.memoize(function)()
    assert not cache.memoize(tags="new")(function).explain()


def test_an_invalidation_stops_a_computation_under_way(cache):
    def compute():
        thread = threading.Thread(target=cache.invalidate, args=("t",))
        thread.start()
        thread.join()
        return "old"

    assert cache.fetch("n", "k", compute, tags="t") == "old"
    assert cache.get("n", "k") is None


@pytest.mark.parametrize("tags", [7, [7], b"t", None])
def test_a_tag_is_text(cache, tags):
    with pytest.raises(TypeError):
        cache.put("n", "k", 1, tags=tags)


def test_clear(cache):
    @cache.memoize()
    def double(number):
        return 2 * number

    double(1)
    cache.put("n", "k", 1)
    assert double.clear() and not double.explain(1) and cache.get("n", "k") == 1
    assert cache.clear() and cache.get("n", "k") is None


@pytest.mark.parametrize("renew", [
    lambda rate: rate.forget("EUR"), lambda rate: rate.refresh("EUR"), lambda rate: rate.clear(),
], ids=["forget", "refresh", "clear"])
def test_renewing_a_result_reaches_those_that_were_computed_from_it(cache, renew):
    bank = {"EUR": 2, "USD": 7}

    @cache.memoize(ignore="bank")
    def rate(currency):
        return bank[currency]

    @cache.memoize(ignore="rate.bank")
    def price(amount):
        return amount * rate("EUR")

    @cache.memoize(ignore="rate.bank")
    def report():
        return price(10) + 1

    assert (report(), rate("USD")) == (21, 7)
    bank["EUR"] = 3
    assert report() == 21
    renew(rate)
    assert report() == 31 and report.explain()


def test_a_function_that_counts_is_not_cached_for_ever(cache):
    @cache.memoize()
    def ticket():
        return cache.increment("n", "tickets")

    with pytest.warns(sekali.CacheWarning, match="counter"):
        assert [ticket(), ticket()] == [1, 2]


@pytest.mark.parametrize("value, is_kept", [
    ("text" * 100, True), (b"x" * 5000, True), ((1000, ("a", None, 1.5)), True),
    ((1, []), False), ({"a": 1}, False), (bytearray(b"x"), False),
], ids=lambda value: type(value).__name__)
def test_only_what_cannot_change_is_shared_between_hits(cache, value, is_kept):
    cache.put("n", "k", value)
    hits = [cache.get("n", "k") for _ in range(6)]
    assert hits == [value] * 6 and (hits[-1] is hits[-2]) == (is_kept and HAS_GIL)
    cache.put("n", "k", "new")
    assert cache.get("n", "k") == "new"


def test_a_function_in_tags_keeps_its_own_defaults(cache):
    @cache.memoize(tags=lambda number, kind="product": f"{kind}:{number}")
    def page(number, language="en"):
        return number

    page(1)
    assert page.explain(1)
    cache.invalidate("product:1")
    assert not page.explain(1)


def test_tags_cannot_come_from_an_ignored_argument(cache):
    with pytest.raises(ValueError, match="tags cannot depend on 'user'"):
        cache.memoize(ignore="user", tags=lambda user: f"user:{user}")(lambda user: 1)


def test_tags_from_a_column(cache):
    pandas = pytest.importorskip("pandas")
    assert cache.put("n", "k", 1, tags=pandas.Series(["a", "b"]))
    cache.invalidate("b")
    assert cache.get("n", "k") is None


def test_a_result_from_a_removed_store_does_not_enter_the_next(store):
    first, second = sekali.Cache(store), sekali.Cache(store)
    prices = ["old"]

    def price():
        return second.fetch("price", "k", lambda: prices[0], tags="t")

    price()
    shutil.rmtree(store)
    prices[0] = "new"
    assert first.invalidate("t")
    with warnings.catch_warnings(action="ignore"):
        first.fetch("page", "k", price)  # the second may not have noticed yet
    assert second.invalidate("other") and first.fetch("page", "k", price) == "new"
