"""The state of a library or of the process that changes a result."""

import asyncio
import contextlib
import datetime
import decimal
import locale
import os
import sys
import threading
import time
import types
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import sekali


@contextlib.contextmanager
def zone(name):
    try:
        with mock.patch.dict(os.environ, TZ=name):
            time.tzset()
            yield
    finally:
        time.tzset()


@contextlib.contextmanager
def plain_characters():
    before = locale.setlocale(locale.LC_CTYPE)
    locale.setlocale(locale.LC_CTYPE, "C" if locale.getencoding() == "UTF-8" else "C.UTF-8")
    yield
    locale.setlocale(locale.LC_CTYPE, before)


def divide(array):
    try:
        return repr(array / 0)
    except FloatingPointError:
        return None


@pytest.mark.filterwarnings("ignore:divide by zero")
@pytest.mark.parametrize("function, argument, other, name", [
    (lambda x: x / 3, decimal.Decimal(1), lambda: decimal.localcontext(prec=3), "decimal.context"),
    (lambda x: decimal.Decimal(x) / 3, 2, lambda: decimal.localcontext(rounding="ROUND_DOWN"),
     "decimal.context"),
    (lambda x: str(x), np.array([1 / 3]), lambda: np.printoptions(precision=2), "numpy.options"),
    (divide, np.ones(1), lambda: np.errstate(divide="raise"), "numpy.options"),
    (lambda x: x.to_string(), pd.Series([1 / 3]),
     lambda: pd.option_context("display.precision", 2), "pandas.options"),
    (lambda x: datetime.datetime.fromtimestamp(x), 0, lambda: zone("ABC-7"), "time.zone"),
    (lambda x: locale.getencoding(), 0, plain_characters, "LC_CTYPE"),
    (lambda x: np.pi * x, 2, lambda: mock.patch.object(np, "pi", 3), "numpy.pi"),
    (lambda x: np.sin(x), 2, lambda: mock.patch.object(np, "sin", lambda x: 0), ""),
])
def test_a_setting_is_in_the_key(cache, function, argument, other, name):
    memoized = cache.memoize(function)
    usual = memoized(argument)
    with other():
        assert name in memoized.explain(argument).reason
        assert memoized(argument) == function(argument) != usual and memoized.explain(argument)
    assert memoized.explain(argument) and memoized(argument) == usual


@pytest.mark.parametrize("name, read, other", [
    ("sklearn", lambda library: library.get_config()["assume_finite"],
     lambda library: library.config_context(assume_finite=True)),
    ("matplotlib", lambda library: library.rcParams["font.size"],
     lambda library: library.rc_context(
         {"font.size": 3, "axes.prop_cycle": library.cycler(color="rg")})),
])
def test_the_settings_of_a_large_library(cache, name, read, other):
    library = pytest.importorskip(name)
    memoized = cache.memoize(lambda: read(library))
    usual = memoized()
    with other(library):
        assert memoized() != usual and memoized.explain()
    assert memoized.explain()


def test_a_setting_can_be_ignored(cache):
    total = cache.memoize(ignore="pandas.options")(lambda: pd.Series([1]).sum())
    total()
    with pd.option_context("display.max_rows", 3):
        assert total.explain()


def test_defaults_read_the_same_before_the_import(project):
    project.script("""
        @cache.memoize
        def f():
            import decimal, pandas
            print("computed")
        f(), f()
    """)
    assert project.run() + project.run() == ["computed"]


@pytest.fixture
def tenants(monkeypatch):
    """An installed library that keeps its state in a context variable."""
    library = types.ModuleType("tenants")
    library.__file__ = "/site-packages/tenants.py"
    exec("import contextvars; _tenant = contextvars.ContextVar('tenant'); activate = _tenant.set\n"
         "def current(): return str(_tenant.get('none'))", vars(library))
    monkeypatch.setitem(sys.modules, "tenants", library)
    return library


def test_a_context_variable_that_a_library_reads(cache, tenants):
    inner = cache.memoize(lambda: tenants.current())
    outer = cache.memoize(lambda: inner())

    @cache.memoize
    async def awaited():
        return tenants.current()

    assert outer() == asyncio.run(awaited()) == "none"
    for name in "ab":
        tenants.activate(name)
        assert "context variable 'tenant'" in outer.explain().reason
        assert inner() == outer() == asyncio.run(awaited()) == name
        assert outer.explain() and awaited.explain()


def test_a_context_variable_without_a_fingerprint(cache, tenants):
    tenants.activate(threading.Lock())
    with pytest.warns(sekali.CacheWarning, match="name 'context.tenant' in ignore="):
        cache.memoize(lambda: len(tenants.current()) > 0)()
    ignoring = cache.memoize(ignore="context.tenant")(lambda: len(tenants.current()) > 0)
    assert ignoring() and ignoring.explain()
