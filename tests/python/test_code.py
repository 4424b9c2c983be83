"""Code and variables that change between two calls in one process."""

import functools
import io
import logging
import sys
import textwrap
import threading
import types

import pytest
import sekali

# The source of a module with f(), and a statement after which f() gives another result.
CHANGES = {
    "global": ("N = 1\ndef f(): return N", "N = 2"),
    "global's type": ("N = 1\ndef f(): return repr(N)", "N = 1.0"),
    "shadowed built-in": ("def f(): return abs(-1)", "def abs(x): return 7"),
    "list": ("N = [1]\ndef f(): return sum(N)", "N.append(1)"),
    "nested dict": ("N = {'a': {'b': [1]}}\ndef f(): return N['a']['b'][0]", "N['a']['b'][0] = 2"),
    "dict order": ("N = {1: 1, 2: 2}\ndef f(): return list(N)", "N[1] = N.pop(1)"),
    "set": ("N = {1}\ndef f(): return sum(N)", "N.remove(1); N.add(2)"),
    "bytearray": ("N = bytearray(1)\ndef f(): return N[0]", "N[0] = 2"),
    "deque": ("import collections\nN = collections.deque()\ndef f(): return len(N)", "N.append(1)"),
    "namespace": ("import types\nN = types.SimpleNamespace(a=1)\ndef f(): return N.a", "N.a = 2"),
    "thread-local": (
        "import threading\nN = threading.local()\nN.a = 1\ndef f(): return N.a", "N.a = 2"),
    "context variable": (
        "import contextvars\nN = contextvars.ContextVar('N', default=1)\ndef f(): return N.get()",
        "N.set(2)"),
    "weak reference": (
        "import weakref\nS = {1}\nN = weakref.ref(S)\ndef f(): return len(N())", "S.add(2)"),
    "instance": ("class C: a = 1\nN = C()\ndef f(): return N.a", "N.a = 2"),
    "instance's class": (
        "class C: a = 1\nclass D: a = 2\nN = C()\ndef f(): return N.a", "N.__class__ = D"),
    "slot": ("class C: __slots__ = 'a',\nN = C()\nN.a = 1\ndef f(): return N.a", "N.a = 2"),
    "class attribute": ("class C: a = 1\ndef f(): return C.a", "C.a = 2"),
    "base's method": (
        "class B:\n def m(s): return 1\nclass C(B):\n def m(s): return super().m()\n"
        "def f(): return C().m()", "B.m = lambda s: 2"),
    "property": ("N = 1\nclass C:\n p = property(lambda s: N)\ndef f(): return C().p", "N = 2"),
    "static method": (
        "N = 1\nclass C:\n m = staticmethod(lambda: N)\ndef f(): return C.m()", "N = 2"),
    "metaclass": (
        "class M(type): a = 1\nclass C(metaclass=M): pass\ndef f(): return C.a", "M.a = 2"),
    "dataclass default": (
        "import dataclasses as d\nN = 1\n@d.dataclass\nclass C:\n"
        " a: int = d.field(default_factory=lambda: N)\ndef f(): return C().a", "N = 2"),
    "enum": ("import enum\nE = enum.Enum('E', {'A': 1})\ndef f(): return E.A.value",
             "E = enum.Enum('E', {'A': 2})"),
    "helper": ("def g(): return 1\ndef f(): return g()", "def g(): return 2"),
    "helper's code": (
        "def g(): return 1\ndef f(): return g()", "g.__code__ = (lambda: 2).__code__"),
    "helper's default": ("def g(a=1): return a\ndef f(): return g()", "g.__defaults__ = 2,"),
    "keyword default": (
        "def g(*, a=1): return a\ndef f(): return g()", "g.__kwdefaults__['a'] = 2"),
    "helper's attribute": ("def g(): pass\ng.a = 1\ndef f(): return g.a", "g.a = 2"),
    "mutual recursion": (
        "N = 1\ndef g(n): return h(n - 1) if n else N\ndef h(n): return g(n)\n"
        "def f(): return g(3)", "N = 2"),
    "comprehension": ("N = 1\ndef f(): return [[N for _ in 'a'] for _ in 'a']", "N = 2"),
    "inner class": ("N = 1\ndef f():\n class C: a = N\n return C.a", "N = 2"),
    "table of lambdas": ("T = [lambda: 1, lambda: 2]\ndef f(): return T[0]()", "T.reverse()"),
    "partial": (
        "import functools\ng = functools.partial(dict, a=1)\ndef f(): return g()",
        "g.keywords['a'] = 2"),
    "bound method": (
        "class C:\n a = 1\n def m(s): return s.a\ng = C().m\ndef f(): return g()",
        "g.__self__.a = 2"),
    "decorated helper": (
        "N = 1\ndef d(x): return lambda: x()\n@d\ndef g(): return N\ndef f(): return g()", "N = 2"),
    "lru_cache": (
        "import functools\nN = 1\n@functools.lru_cache(0)\ndef g(): return N\n"
        "def f(): return g()", "N = 2"),
    "contextmanager": (
        "import contextlib\nN = 1\n@contextlib.contextmanager\ndef g(): yield N\n"
        "def f():\n with g() as n: return n", "N = 2"),
    "singledispatch": (
        "import functools\n@functools.singledispatch\ndef g(x): return 1\ndef f(): return g(0)",
        "g.register(int, lambda x: 2)"),
    "memoized helper": ("N = 1\n@memoize\ndef g(): return N\ndef f(): return g()", "N = 2"),
    "closure": (
        "def make():\n n = 1\n def bump():\n  nonlocal n; n += 1\n return lambda: n, bump\n"
        "f, bump = make()", "bump()"),
    "sentinel": ("A = object(); B = object(); N = A\ndef f(): return N is A, N is B", "N = B"),
    "globals()": ("N = 1\ndef f(): return globals()['N']", "N = 2"),
    "eval": ("N = 1\ndef f(): return eval('N')", "N = 2"),
    "module attribute": ("import other\ndef f(): return other.N", "other.N = 2"),
    "module by getattr": ("import other\ndef f(): return getattr(other, 'N')", "other.N = 2"),
    "import inside": ("def f():\n import other\n return other.N", "import other; other.N = 2"),
    "from inside": ("def f():\n from other import N\n return N", "import other; other.N = 2"),
    "read and counted": ("N = 1\ndef g():\n global N; N += 1\ndef f(): return N or g()", "g()"),
    "NewType": (
        "import typing\nId = typing.NewType('Id', int)\ndef f(): return str(Id.__supertype__)",
        "Id = typing.NewType('Id', str)"),
    "helper's annotations": (
        "def g(a: int): pass\ndef f(): return str(g.__annotations__)", "def g(a: str): pass"),
    "many names": (
        "N = 1\ndef f():\n if not N: " + ";".join(f"N.a{n}" for n in range(300)) + "\n return M\n"
        "M = 1", "M = 2"),
}
if sys.version_info >= (3, 12):
    CHANGES["type alias"] = (
        "type Row = list[int]\ndef f(): return str(Row.__value__)", "type Row = list[str]")


@pytest.fixture
def load(cache, monkeypatch):
    def load(source, name="job"):
        module = types.ModuleType(name)
        module.memoize = cache.memoize()
        monkeypatch.setitem(sys.modules, name, module)
        exec(textwrap.dedent(source), vars(module))
        return module

    return load


@pytest.mark.parametrize("case", CHANGES)
def test_a_change_is_a_miss_and_no_change_is_a_hit(cache, load, case):
    source, change = CHANGES[case]
    load("N = 1", "other")
    before = cache.memoize()(load(source).f)()

    module = load(source)
    memoized = cache.memoize()(module.f)
    assert memoized() == memoized() == before
    assert cache.stats(memoized.namespace)["hits"] == 2

    exec(change, vars(module))
    assert memoized() == module.f() != before


def test_what_is_not_read_does_not_matter(cache, load):
    other = load("N = 1; M = 1", "other")
    module = load("import other\nM = 1\n@memoize\ndef f(): return other.N")
    module.f()
    module.M = other.M = 2
    assert module.f.explain()


def test_counting_calls_does_not_spoil_the_key(load):
    module = load("""
        import multiprocessing, queue, types
        progress, shared = queue.Queue(), multiprocessing.Value("i")
        count, log, table, stats = 0, [], {1: 0}, types.SimpleNamespace(calls=0)
        @memoize
        def f(x):
            global count
            count += 1
            log.append(x)
            table[x] += 1
            stats.calls += 1
            progress.put(x)
            with shared.get_lock():
                shared.value += 1
    """)
    module.f(1)
    module.f(1)
    assert (module.count, module.log, module.table, module.stats.calls) == (1, [1], {1: 1}, 1)


def test_two_closures_from_one_factory(cache):
    def make(factor):
        return cache.memoize()(lambda number: number * factor)

    assert [make(2)(5), make(3)(5), make(2)(5)] == [10, 15, 10]
    assert cache.stats()["hits"] == 1


def test_locks_and_loggers_are_no_obstacle(cache):
    lock, log, info = threading.Lock(), logging.getLogger("job"), logging.getLogger("job").info

    @cache.memoize()
    def f():
        with lock:
            log.debug(cache.path)
            info("working")

    f()
    assert f.explain()


def test_a_variable_without_a_fingerprint_is_named_and_can_be_ignored(cache, load):
    module = load("def f(): return next(database)")
    module.database = ((1,) for _ in range(9))
    with pytest.warns(sekali.CacheWarning, match="'job.database'.*ignore="):
        assert cache.memoize()(module.f)() == (1,)
    assert cache.stats()["bypassed"] == 1
    for name in "database", "job.database":
        assert cache.memoize(ignore=name)(module.f)() == (1,)
    assert cache.stats()["hits"] == 1


def test_a_helper_ignores_a_variable_only_for_itself(cache, load):
    module = load("N = 1\ndef g(): return N * 0\ndef f(): return g() + h()\ndef h(): return N")
    module.g = cache.memoize(ignore="N")(module.g)
    memoized = cache.memoize()(module.f)
    assert memoized() == 1
    module.N = 2
    assert memoized() == 2


def test_a_global_that_changes_during_the_call_stores_nothing(cache, load):
    module = load("""
        import threading
        N = 1
        @memoize
        def f():
            thread = threading.Thread(target=setattr, args=(__import__("job"), "N", 2))
            thread.start()
            thread.join()
            return N
    """)
    with pytest.warns(sekali.CacheWarning, match="'job.N' changed during the call"):
        assert module.f() == 2
    assert cache.stats()["entries"] == 0


def test_a_function_as_an_argument(cache, load):
    module = load("N = 1\ndef g(): return N\n@memoize\ndef apply(function): return function()")
    assert module.apply(module.g) == 1
    module.N = 2
    assert module.apply(module.g) == 2


def test_version_and_env(cache, monkeypatch):
    def new_entries(**options):
        before = cache.stats()["entries"]
        inner = cache.memoize(**options)(lambda: 1)
        cache.memoize()(lambda: inner())()
        return cache.stats()["entries"] - before

    assert [new_entries(version=version) for version in (1, 2, 1)] == [2, 2, 0]
    monkeypatch.delenv("REGION", raising=False)
    assert new_entries(env="REGION") == 2
    for value, expected in ("", 2), ("east", 2), ("", 0):
        monkeypatch.setenv("REGION", value)
        assert new_entries(env=["REGION"]) == expected


def test_functions_with_no_result_to_store_are_refused(cache):
    async def async_generator():
        yield

    def generator():
        yield

    for function in async_generator, generator, functools.partial(generator):
        with pytest.raises(TypeError, match="a generator has no result"):
            cache.memoize()(function)
    with pytest.raises(TypeError, match="@staticmethod above"):
        cache.memoize()(staticmethod(len))
    with pytest.raises(TypeError, match="options by name"):
        cache.memoize(60)


def test_memoize_without_parentheses(cache):
    double = cache.memoize(lambda number: number * 2)
    assert double(1) == 2 and double.explain(1)


@pytest.mark.parametrize("change, name", [
    ("RATE = 2", "job.RATE changed"),
    ("def helper(): return 2", "helper() changed"),
    ("Tax.share = 2", "Tax.share changed"),
])
def test_explain_names_what_changed(load, change, name):
    module = load("""
        RATE = 1
        class Tax: share = 1
        def helper(): return 1
        @memoize
        def f(day): return RATE + helper() + Tax.share
    """)
    module.f(1)
    exec(change, vars(module))
    assert module.f.explain(1).reason == name


@pytest.mark.parametrize("case", CHANGES)
def test_unknown_bytecode_errs_towards_a_miss(cache, load, case, monkeypatch):
    monkeypatch.setattr(sekali._bytecode, "_IS_KNOWN", False)
    monkeypatch.setattr(sekali._bytecode, "reads", sekali._bytecode.reads.__wrapped__)
    source, change = CHANGES[case]
    load("N = 1", "other")
    module = load(source)
    memoized = cache.memoize()(module.f)
    before = memoized()
    exec(change, vars(module))
    assert memoized() == module.f() != before


def test_annotations_may_name_what_is_not_imported(load):
    future = "from __future__ import annotations" if sys.version_info < (3, 14) else ""
    module = load(f"""
        {future}
        import typing
        class Row(typing.NamedTuple):
            frame: Missing
        @memoize
        def f(x: Missing) -> Missing: return Row(x)[0]
    """)
    assert module.f(1) == 1 and module.f.explain(1)


def test_mutates(cache):
    def parse(stream):
        return stream.read()

    with pytest.warns(sekali.CacheWarning, match="'stream' changed.*mutates="):
        assert cache.memoize(parse)(io.BytesIO(b"a")) == b"a"
    memoized = cache.memoize(mutates="stream")(parse)
    assert [memoized(io.BytesIO(text)) for text in (b"a", b"b", b"a")] == [b"a", b"b", b"a"]
    assert cache.stats()["hits"] == 1
    with pytest.raises(ValueError, match="mutates names 'steam'"):
        cache.memoize(mutates="steam")(parse)
