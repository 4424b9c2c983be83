"""Arguments: equal calls share an entry, and different ones never do."""

import argparse
import collections
import copy
import dataclasses
import datetime
import decimal
import enum
import functools
import inspect
import itertools
import random
import re
import socket
import sys
import threading
import typing

import pytest
import sekali


class Colour(enum.Enum):
    RED = 1
    GREEN = 2


class Level(enum.IntFlag):
    LOW = 1
    HIGH = 2


@dataclasses.dataclass
class Order:
    city: str
    amounts: list[int] = dataclasses.field(default_factory=list)


@dataclasses.dataclass(frozen=True, slots=True)
class Size:
    width: int | None


class Pair(typing.NamedTuple):
    left: int
    right: int


class Forgetful:
    def __init__(self, data):
        self.data = data

    def __getstate__(self):
        return {}

    def __repr__(self):
        return "Forgetful"


def subclass_instance(base, content, **attributes):
    instance = type("Sub", (base,), {})(content)
    vars(instance).update(attributes)
    return instance


def distinct_values():
    yield from (None, True, False, 0, 1, -1, 0.0, -0.0, 1.0, float("nan"), 1j, "", "1", b"", b"1")
    yield from (2**63 - 1, 2**63, 2**64, -2**63, -2**63 - 1, 10**5000, 10**5000 + 1, ...)
    yield from ("é", "e\u0301", "\udcc3\udca9", "\ud800", "\0", "a\0", "\u0100", "\0\1", "😀")
    yield from ("x" * 254, "x" * 255, "x" * 256, "x" * 9999 + "a", "x" * 9999 + "b")
    yield from ([], (), {}, set(), frozenset(), [[]], [[], []], [[[]]], [1], [1.0], [True], ["1"])
    yield from ([0.0], [-0.0], (1,), {1}, ["a:b", "c"], ["a", "b:c"], [[1], 2], [[1, 2]])
    yield from ({"a": 1, "b": 2}, {"b": 2, "a": 1}, {"a": 2, "b": 1}, [*range(999)], [*range(998)])
    yield from (bytearray(b"1"), memoryview(b"1"), memoryview(b"1").cast("c"), range(2), slice(2))
    yield from (Colour.RED, Colour.GREEN, Level.LOW, Level.LOW | Level.HIGH, Colour, int, len, abs)
    yield from (Order("a"), Order("b"), Order("a", [1]), Size(1), Size(2), Pair(1, 2), (1, 2))
    yield from (Forgetful(1), Forgetful(2), argparse.Namespace(a=1), argparse.Namespace(b=1))
    yield from (decimal.Decimal("1.0"), decimal.Decimal("1.00"), re.compile("a"), re.compile("b"))
    yield from (datetime.datetime(2020, 1, 1, tzinfo=zone) for zone in (None, datetime.UTC))
    yield from (collections.OrderedDict(a=1), collections.Counter(a=1), collections.deque([1]))
    yield from (collections.defaultdict(list), collections.defaultdict(set), "a".upper, "b".upper)
    yield from (lambda: 1, lambda: 2, functools.partial(max, 1), functools.partial(max, 2))
    yield from (list[int], list[str], typing.Optional[int], typing.Optional[str], re, sys)
    yield from (Order("a").__repr__, Order("b").__repr__, random.Random(1), random.Random(2))
    bases = {int: 1, str: "1", float: 1, list: [1], tuple: [1], set: [1], dict: {1: 1}}
    for base, content in bases.items():
        yield subclass_instance(base, content)
        yield subclass_instance(base, content, unit="m")
    yield from (subclass_instance(int, 2), subclass_instance(tuple, [2]))
    yield from (subclass_instance(collections.defaultdict, int, unit=unit) for unit in "mg")


def test_different_values_miss_and_their_copies_hit(is_new):
    for index, value in enumerate(distinct_values()):
        assert is_new(value), index
    for index, value in enumerate(distinct_values()):
        assert not is_new(value), index


def random_value(rng, depth=0):
    if depth == 3 or rng.random() < 0.4:
        return rng.choice([None, True, 0, 1, 1.0, "", ")", "l", b")", "#" * 300, b"#" * 300])
    items = [random_value(rng, depth + 1) for _ in range(rng.randrange(3))]
    return rng.choice([list, tuple, lambda values: dict(enumerate(values))])(items)


def test_random_values_are_new_exactly_when_their_repr_is(is_new):
    rng, seen = random.Random(7), set()
    for _ in range(3000):
        value = random_value(rng)
        assert is_new(value) == (repr(value) not in seen), value
        seen.add(repr(value))


def test_ways_to_spell_one_call_share_an_entry(cache):
    @cache.memoize()
    def f(a, b=2):
        return a + b

    assert [f(1), f(a=1), f(1, b=2), f(1, 2), f(b=2, a=1)] == [3] * 5
    assert cache.stats()["entries"] == 1
    f.__wrapped__.__defaults__ = (5,)
    assert f(1) == 6


def test_keywords_and_positions_are_not_confused(cache):
    @cache.memoize()
    def f(*args, **kwargs):
        return args, list(kwargs.items())

    for _ in range(2):
        assert f(1, x=None) == ((1,), [("x", None)])
        assert f(1, None, "x") == ((1, None, "x"), [])
        assert f(a=1, b=2) != f(b=2, a=1)


def test_every_call_binds_as_python_binds_it(cache):
    def plain(a, b=10, /, c=20, *rest, d, e=30, **extra):
        return a, b, c, rest, d, e, extra

    def strict(a, /, c, *, d=1):
        return a, c, d

    def outcome(function, args, kwargs):
        try:
            return function(*args, **kwargs)
        except TypeError as error:
            return str(error)

    for function in plain, strict:
        memoized = cache.memoize()(function)
        for count, names in itertools.product(range(5), itertools.product("acdez-", repeat=3)):
            call = range(count), {name: at for at, name in enumerate(names) if name != "-"}
            assert outcome(memoized, *call) == outcome(function, *call)
        assert cache.stats(memoized.namespace)["hits"] > 0


def test_a_decorator_that_supplies_an_argument(cache):
    def with_connection(function):
        return functools.wraps(function)(lambda *args: function("connection", *args))

    @cache.memoize()
    @with_connection
    def query(connection, a=5, b=7):
        return a, b

    assert [query(), query(1), query(1, 5), query(1)] == [(5, 7), (1, 7), (1, 5), (1, 7)]
    assert cache.stats()["hits"] == 1


def test_sharing_does_not_matter(is_new):
    for shared in "text" * 100, [1], [*range(1000)], Order("a"):
        assert is_new([shared, shared])
        assert not is_new([shared, copy.copy(shared)])


def test_shared_objects_are_walked_once(is_new):
    value = []
    for _ in range(200):
        value = [value, value]
    assert is_new(value) and not is_new(value)


def test_cycles(is_new):
    def nested(target):
        outer = [[]]
        outer[0].append([outer, outer[0]][target])
        return outer

    def complete_graph(last):
        nodes = [Order(str(number)) for number in [*range(30), last]]
        for node in nodes:
            node.amounts = nodes[:]
        return nodes[0]

    for make in nested, complete_graph:
        assert [is_new(make(0)), is_new(make(1)), is_new(make(0))] == [True, True, False]


def test_a_set_under_two_hash_seeds(project):
    project.script("""
        import enum
        Colour, Shape = enum.Enum("Colour", "RED GREEN"), enum.Enum("Shape", "ROUND FLAT")
        class Tags(set): pass
        CITIES = {"Bandung", "Medan", "Solo", Colour.RED, Shape.FLAT}

        @cache.memoize()
        def count(words, tags):
            print("computed")
            return len(words | CITIES) + ("x" in {"a", "b", "c"})

        print(count({*"abcdef", frozenset("xyz"), Colour.GREEN, Shape.ROUND}, Tags("abcdef")))
    """)
    assert project.run(PYTHONHASHSEED="1") == ["computed", "14"]
    assert [project.run(PYTHONHASHSEED=seed) for seed in "234"] == [["14"]] * 3


def deep_list():
    return functools.reduce(lambda inner, _: [inner], range(100_000), [])


@pytest.mark.parametrize(
    "make", [object, threading.Lock, socket.socket, deep_list,
             lambda: (x for x in ()), lambda: [Forgetful(object())]])
def test_an_argument_without_a_fingerprint_is_computed_and_named_once(cache, make):
    calls = []

    @cache.memoize()
    def f(number, handle):
        calls.append(number)
        return number

    with pytest.warns(sekali.CacheWarning, match="'handle'") as caught:
        assert [f(1, make()), f(1, make())] == [1, 1]
    assert [w.filename for w in caught if w.category is sekali.CacheWarning] == [__file__]
    assert calls == [1, 1]
    assert (cache.stats()["bypassed"], cache.stats()["entries"]) == (2, 0)


def test_ignore_and_sentinel_defaults(cache):
    unset = object()

    @cache.memoize(ignore=["handle", "verbose"])
    def f(number, handle, limit=unset, log=sys.stderr, **options):
        return number if limit is unset else limit

    assert [f(1, object()), f(1, object(), verbose=True), f(1, None, None)] == [1, 1, None]
    assert cache.stats()["hits"] == 1
    with pytest.raises(ValueError, match="'numbr'"):
        cache.memoize(ignore="numbr")(lambda number: number)


def test_an_object_can_say_what_stands_for_it(is_new):
    class Database:
        def __init__(self, name):
            self.name, self.handle = name, object()

        def __sekali_key__(self):
            return self.name

    assert [is_new(Database(name)) for name in "aba"] == [True, True, False]


def test_a_call_that_changes_its_argument_is_not_stored(cache):
    @cache.memoize()
    def draw(rng):
        return rng.random()

    with pytest.warns(sekali.CacheWarning, match="'rng' changed during the call"):
        for _ in range(2):
            rng, model = random.Random(1), random.Random(1)
            assert [draw(rng), draw(rng)] == [model.random(), model.random()]


def test_methods(cache):
    class Shop:
        rate = 2

        def __init__(self, price):
            self.price, self.lock, self.visits = price, threading.Lock(), 0

        @cache.memoize(ignore="self.visits")
        def total(self, count):
            self.visits += 1
            return self.price * count * self.rate

        @classmethod
        @cache.memoize()
        def doubled(cls):
            return cls.rate * 2

    class Dear(Shop):
        rate = 3

    shop = Shop(1)
    assert [shop.total(5), Shop(2).total(5), Dear(1).total(5), Shop(1).total(5)] == [10, 20, 15, 10]
    assert cache.stats()["hits"] == 1
    assert [Shop.doubled(), Dear.doubled()] == [4, 6]
    shop.price = 3
    assert not shop.total.explain(5)
    assert shop.total.refresh(5) == 30 and shop.total.explain(5)
    assert shop.total.forget(5) and not Shop.total.explain(shop, 5)
    assert list(map(shop.total, [1])) == [6] and shop.total == shop.total
    assert str(inspect.signature(shop.total)) == "(count)"


def test_other_callables(cache):
    class Scale:
        def __init__(self, factor):
            self.factor = factor

        def __call__(self, number):
            return number * self.factor

    for factor in 2, 3, 2:
        product = functools.partial(lambda left, right: left * right, factor)
        for function in Scale(factor), Scale(factor).__call__, product, factor.__mul__:
            assert cache.memoize()(function)(5) == 5 * factor
    assert cache.stats()["hits"] == 4
    assert cache.memoize()(max)(1, 2) == 2


def test_calls_leak_no_references(cache):
    @cache.memoize(ignore="unused")
    def f(a, *rest, unused=None, **extra):
        return len(rest)

    value = Order("a" * 300, [1])

    def calls():
        for number in range(100):
            f(value, {number: value}, unused=value, other=[value, {1}])
            f.explain(value)
            cache.fetch("n", {"a": [{"b": value}]}, lambda: value)
        sys._clear_type_cache()
        return sys.getrefcount(value), sys.getallocatedblocks()

    calls()
    before, after = calls(), calls()
    assert after[0] == before[0] and after[1] - before[1] < 50
