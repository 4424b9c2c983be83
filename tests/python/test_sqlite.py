"""SQLite connections that outlive a call."""

import functools
import sqlite3
import warnings
from pathlib import Path

import pytest
import sekali


@pytest.fixture
def shop(cache):
    connection = sqlite3.connect("shop.db", isolation_level=None)
    connection.executescript("pragma journal_mode=wal; create table t(x)")
    yield connection
    connection.close()


@pytest.mark.parametrize("argument", ["shop.db", Path(".")])
def test_hashing_a_database_keeps_the_locks_of_its_connections(cache, project, shop, argument):
    """A reader that finds no other's lock removes the log, and later commits with it."""
    count = "import sqlite3; c = sqlite3.connect('shop.db'); " \
        "print(len(c.execute('select * from t').fetchall())); c.close()"
    cache.memoize(lambda path: None)(argument)
    assert project.run("-c", count) == ["0"]
    shop.execute("insert into t values (1)")
    assert project.run("-c", count) == ["1"]


def count(connection):
    return connection.execute("select count(*) from t").fetchone()[0]


def test_a_live_writer(cache, shop):
    reader = sqlite3.connect("shop.db")
    count(reader)
    for memoized in (cache.memoize(ignore="reader")(lambda: count(reader)),
                     cache.memoize(lambda: count(sqlite3.connect("shop.db")))):
        for _ in range(2):
            assert memoized() == count(shop) and memoized.explain()
            shop.execute("insert into t values (1)")


@pytest.mark.parametrize("journal", ["wal", "delete"])
@pytest.mark.parametrize("way", ["argument", "attribute", "inner", "hidden"])
def test_uncommitted_rows(cache, shop, monkeypatch, journal, way):
    class Repository:
        db = None

    warnings.simplefilter("ignore", sekali.CacheWarning)
    shop.execute(f"pragma journal_mode={journal}")
    repository = Repository()
    repository.db = shop
    monkeypatch.setattr(sqlite3, "kept", [shop], raising=False)
    inner = cache.memoize(ignore="connection")(count)
    memoized = {
        "argument": lambda: inner(shop),
        "attribute": cache.memoize(ignore="repository")(lambda: count(repository.db)),
        "inner": cache.memoize(ignore="shop")(lambda: inner(shop)),
        "hidden": cache.memoize(lambda: count(sqlite3.kept[0])),
    }[way]
    inner(shop)
    insert = "insert into t values (1)"
    for statement in "select 1", "begin", insert, insert, "rollback", "begin", insert, "commit":
        shop.execute(statement)
        assert memoized() == memoized() == count(shop), statement
    hits = cache.stats()["hits"]
    assert memoized() == 1 and cache.stats()["hits"] == hits + (way != "hidden")


@pytest.mark.parametrize("change, is_cached", [
    (lambda db: setattr(db, "row_factory", lambda _, row: list(row)), True),
    (lambda db: setattr(db, "text_factory", bytes), True),
    (lambda db: db.create_function("upper", 1, str.title), False),
])
def test_how_an_ignored_connection_is_set_up(cache, shop, change, is_cached):
    def names(db):
        return db.execute("select upper(x) from t").fetchall()

    warnings.simplefilter("ignore", sekali.CacheWarning)
    shop.execute("insert into t values ('medan')")
    memoized = cache.memoize(ignore="db")(names)
    assert memoized(shop) == [("MEDAN",)] and memoized.explain(shop)
    change(shop)
    assert memoized(shop) == names(shop) != [("MEDAN",)]
    assert bool(memoized.explain(shop)) == is_cached


def test_a_connection_that_a_functools_cache_keeps(cache, shop):
    connect = functools.cache(lambda name: sqlite3.connect(name))
    memoized = cache.memoize(lambda: count(connect("shop.db")))
    assert memoized() == 0
    connect("shop.db").execute("insert into t values (1)")
    with pytest.warns(sekali.CacheWarning, match="ttl="):
        assert memoized() == 1


def test_a_connection_to_another_file(cache, shop):
    other = sqlite3.connect("other.db")
    other.executescript("create table t(x); insert into t values (1)")
    memoized = cache.memoize(ignore="connection")(count)
    assert [memoized(shop), memoized(other)] == [0, 1]


@pytest.mark.parametrize("name, script", [
    (":memory:", "create table t(x)"),
    ("a.db", "create temp table t(x)"),
    ("a.db", "pragma locking_mode=exclusive; create table t(x)"),
])
def test_rows_in_memory_need_a_ttl(cache, name, script):
    connection = sqlite3.connect(name, isolation_level=None)
    connection.executescript(script)
    memoized = cache.memoize(ignore="connection")(count)
    with pytest.warns(sekali.CacheWarning, match="SQLite.*in memory.*ttl="):
        assert memoized(connection) == 0
    connection.execute("insert into t values (1)")
    assert memoized(connection) == 1
    timed = cache.memoize(ignore="connection", ttl="1h")(count)
    assert timed(connection) == 1 and timed.explain(connection)


@pytest.mark.parametrize("query", ["select date('now')", "select CURRENT_DATE", "select date()"])
def test_a_query_for_the_time_needs_a_ttl(cache, query):
    ask = cache.memoize(lambda query: sqlite3.connect(":memory:").execute(query).fetchall())
    with pytest.warns(sekali.CacheWarning, match="time of day in a query.*ttl="):
        ask(query)
    assert ask("select date('2020-01-01')") and ask.explain("select date('2020-01-01')")


def test_a_reader_that_does_not_close_a_database_with_a_log(project):
    project.script("""
        import sqlite3

        @cache.memoize
        def count():
            with sqlite3.connect("shop.db") as db:
                return db.execute("select count(*) from t").fetchone()[0]

        print(count.explain().hit, count())
    """)
    scripts = "pragma journal_mode=wal; create table t(x)", "insert into t values (1)"
    for rows, script in enumerate(scripts):
        writer = sqlite3.connect(project.root / "shop.db")
        writer.executescript(script)
        writer.close()
        assert [project.run(), project.run()] == [["False", f"{rows}"], ["True", f"{rows}"]]
