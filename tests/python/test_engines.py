"""pyarrow, polars, DuckDB and h5py, held against uncached calls while what they read changes.

Debian lacks them. tests/python/matrix runs these tests.
"""

import os
import time
import warnings
from pathlib import Path

import pytest
import sekali

pa, ds, pq, pl, duckdb, h5py = map(pytest.importorskip, (
    "pyarrow", "pyarrow.dataset", "pyarrow.parquet", "polars", "duckdb", "h5py"))

handles = {}
factor = 0


def kept(name, make):
    if name not in handles:
        handles[name] = make()
    return handles[name]


def parquet(number):
    pq.write_table(pa.table({"x": range(number + 1)}), "d.parquet")


def one_more_part(number):
    os.makedirs(f"parts/day={number}")
    pq.write_table(pa.table({"x": [number]}), f"parts/day={number}/a.parquet")


def hdf5(number):
    with h5py.File("d.h5", "w") as file, h5py.File("links.h5", "w") as links:
        file["x"], links["x"] = [number], h5py.ExternalLink("d.h5", "/x")


def unflushed_attribute(number):
    kept("file", lambda: h5py.File("d.h5", "w")).attrs.modify("x", number)


def open_database(name):
    return lambda number: kept("writer", lambda: duckdb.connect(name)).execute(
        f"create or replace table t as select {number}")


def on_default(statement):
    return lambda number: duckdb.execute(statement.format(number))


def namespace(number):
    class Shop:
        def __init__(self, expression):
            pass

        def rate(self):
            return pl.lit(number)

    pl.api.register_expr_namespace("shop")(Shop)


def python_function(number):
    duckdb.set_default_connection(duckdb.connect())
    duckdb.create_function("rate", lambda: number, [], "BIGINT")


def scale(value):
    return value * factor


def resolved(frame):
    frame.collect_schema()
    return frame


def rows(table):
    table = table.collect() if isinstance(table, pl.LazyFrame) else table
    return pa.table(table).to_pylist()


# The change, the function, and what makes its argument.
CACHED = {
    "mapped": (parquet, lambda: rows(pq.read_table("d.parquet", memory_map=True))),
    "partitions": (one_more_part, lambda: rows(ds.dataset("parts").to_table())),
    "dataset": (parquet, lambda data: data.count_rows(), lambda: ds.dataset("d.parquet")),
    "streaming": (one_more_part,
                  lambda: rows(pl.scan_parquet("parts").collect(engine="streaming"))),
    "resolved pattern": (one_more_part, rows, lambda: resolved(pl.scan_parquet("parts/*/*"))),
    "resolved length": (parquet, lambda frame: rows(frame.select(pl.len())),
                        lambda: resolved(pl.scan_parquet("d.parquet"))),
    "precision": (lambda number: pl.Config.set_float_precision(number + 1),
                  lambda: str(pl.Series([1 / 3]))),
    "namespace": (namespace, lambda: rows(pl.select(pl.col("x").shop.rate()))),
    "pattern": (one_more_part, lambda: duckdb.connect().sql("from 'parts/*/*.parquet'").shape),
    "open database": (open_database("d.db"), lambda: duckdb.connect("d.db").table("t").fetchall()),
    "setting": (on_default("set threads = {} + 3"),
                lambda: duckdb.sql("select current_setting('threads')").fetchall()),
    "macro": (on_default("create or replace macro rate() as {}"),
              lambda: duckdb.sql("select rate()").fetchall()),
    "link": (hdf5, lambda: h5py.File("links.h5")["x"][0]),
    "unflushed": (unflushed_attribute, lambda: h5py.File("d.h5").attrs["x"]),
}
NOT_CACHED = {
    "Python function": (lambda number: globals().update(factor=number), rows,
                        lambda: pl.LazyFrame({"x": [1]}).select(pl.all().map_elements(scale, int))),
    "holds in memory": (open_database(":memory:a"),
                        lambda: duckdb.connect(":memory:a").table("t").fetchall()),
    "holds 't'": (on_default("create or replace table t as select {}"),
                  lambda: duckdb.sql("from t").fetchall()),
    "function 'rate'": (python_function, lambda: duckdb.sql("select rate()").fetchall()),
    "time of day": (lambda _: time.sleep(0.002),
                    lambda: duckdb.connect().execute("select epoch_us(now())").fetchall()),
}


@pytest.fixture(autouse=True)
def fresh_libraries():
    yield
    while handles:
        handles.popitem()[1].close()
    duckdb.set_default_connection(duckdb.connect())
    pl.Config.restore_defaults()


@pytest.mark.parametrize("case", CACHED)
def test_it_follows_a_change_and_then_hits(cache, case):
    change, function, *makers = CACHED[case]
    memoized, seen = cache.memoize(function), []
    for number in range(3):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)
            change(number)
        seen.append(function(*[make() for make in makers]))
        assert [memoized(*[make() for make in makers]) for _ in "ab"] == seen[-1:] * 2
    assert cache.stats()["hits"] == 3 and seen[0] != seen[1] != seen[2]


@pytest.mark.parametrize("words", NOT_CACHED)
def test_what_is_hidden_in_memory_is_computed(cache, words):
    change, function, *makers = NOT_CACHED[words]
    memoized, seen = cache.memoize(function), []
    with pytest.warns(sekali.CacheWarning, match=words):
        for number in range(2):
            change(number)
            seen.append(memoized(*[make() for make in makers]))
    assert seen[0] != seen[1]


def test_a_memoized_function_on_the_threads_of_polars(cache):
    rate = cache.memoize(lambda _: Path("rate").read_text())
    frame = pl.DataFrame({"x": [1], "y": [1]})
    report = cache.memoize(
        lambda: rows(frame.select(pl.all().map_elements(lambda x: rate(x), str))))
    for text in "12":
        Path("rate").write_text(text)
        assert rate(1) == text and report() == [{"x": text, "y": text}] and report.explain()
