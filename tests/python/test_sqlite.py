"""SQLite connections that outlive a call."""

import sqlite3
from pathlib import Path

import pytest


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
