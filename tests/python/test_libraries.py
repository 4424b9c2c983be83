"""Libraries that read files in native code, hide state, or carry functions to other processes.

Debian lacks several of them. tests/python/matrix runs these tests with all.
"""

import importlib.util
import random
import sys

import numpy as np
import pandas as pd
import pytest


def parameter(*values, needs):
    return pytest.param(*values, id=needs, marks=pytest.mark.skipif(
        not importlib.util.find_spec(needs), reason=f"{needs} is not installed"))


PARQUET = "import pandas; pandas.DataFrame({'x': [N]}).to_parquet('data')"
CSV = "open('data', 'w').write(f'x\\n{N}\\n')"


@pytest.mark.parametrize("write, read", [
    parameter(CSV, "import pandas; x = pandas.read_csv('data').x[0]", needs="pandas"),
    parameter(PARQUET, "import pyarrow.parquet as p; x = p.read_table('data')[0][0].as_py()",
              needs="pyarrow"),
    parameter(PARQUET, "import polars; x = polars.scan_parquet('data').collect().item()",
              needs="polars"),
    parameter(CSV, "import polars; x = polars.read_csv('dat*').item()", needs="polars"),
    parameter(CSV, "import duckdb; x = duckdb.sql(\"from read_csv('data')\").fetchall()[0][0]",
              needs="duckdb"),
    parameter("import h5py; f = h5py.File('data', 'w'); f['x'] = N; f.close()",
              "import h5py; x = h5py.File('data')['x'][()]", needs="h5py"),
])
def test_a_library_that_is_imported_and_reads_during_the_call(project, write, read):
    project.script(f"""
        @cache.memoize
        def load():
            print("computed")
            {read}
            return int(x)
        print(load())
    """)
    for number in "12":
        project.run("-c", f"N = {number}; {write}")
        assert project.run() + project.run() == ["computed", number, number]


@pytest.mark.parametrize("source, old, new", [
    parameter("""
        least = 1
        f = cache.memoize(lambda: len(pd.DataFrame({"a": [2]}).query("a > @least")))
    """, "least = 1", "least = 2", needs="pandas"),
    parameter("""
        @pd.api.extensions.register_dataframe_accessor("shop")
        class Shop:
            def __init__(self, frame): pass
            def total(self): return 1
        f = cache.memoize(lambda: pd.DataFrame().shop.total())
    """, "return 1", "return 2", needs="pandas"),
    parameter("""
        import duckdb
        orders = pd.DataFrame({"x": [1]})
        f = cache.memoize(lambda: duckdb.sql("select x from orders").fetchall())
    """, "[1]", "[2]", needs="duckdb"),
    parameter("""
        import duckdb
        orders, QUERY = pd.DataFrame({"x": [1]}), "select x from orders"
        f = cache.memoize(lambda: duckdb.sql(QUERY).fetchall())
    """, "[1]", "[2]", needs="duckdb"),
    parameter("""
        import functools, polars
        open("data.csv", "w").write("x\\n1\\n")
        g = cache.memoize(lambda scan: scan.collect().item())
        f = lambda: g(polars.scan_csv("data.csv"))
    """, "n1", "n2", needs="polars"),
    parameter("""
        import pydantic
        class Item(pydantic.BaseModel):
            price: int = pydantic.Field(1, gt=0)
        class Order(pydantic.BaseModel):
            items: list[Item]
        g = cache.memoize(lambda order: order.items[0].price)
        f = lambda: g(Order(items=[{}]))
    """, "Field(1", "Field(2", needs="pydantic"),
    parameter("""
        from sklearn.linear_model import Ridge
        from sklearn.pipeline import Pipeline
        from sklearn.preprocessing import StandardScaler
        steps = [("scale", StandardScaler()), ("fit", Ridge())]
        f = lambda: Pipeline(steps, memory=cache).fit([[0], [1]], [0, 1]).predict([[5]])
    """, "[[0], [1]]", "[[0], [3]]", needs="sklearn"),
])
def test_another_process_hits_until_an_edit(project, source, old, new):
    project.script(f"""
        import pandas as pd
        {source}
        print(str(f()).replace(" ", ""), cache.stats().get("hits"))
    """)
    (first, _), again = project.run(), project.run()
    assert again == [first, "1"]
    project.edit("main.py", old, new)
    assert project.run()[0] == project.run(SEKALI_DISABLE="1")[0] != first


@pytest.mark.parametrize("pool", [
    parameter("joblib.Parallel(2)(map(joblib.delayed(f), [1, 2]))", needs="joblib"),
    "list(futures.ProcessPoolExecutor(2, get_context('spawn')).map(f, [1, 2]))",
])
@pytest.mark.parametrize("is_notebook", [False, True])
def test_functions_travel_and_share_entries(project, pool, is_notebook):
    if is_notebook:
        pool = pool.replace("spawn", "fork")
    project.script(f"""
        {"import joblib" if "joblib" in pool else ""}
        from concurrent import futures
        from multiprocessing import get_context
        RATE = 3
        def slow(number):
            os.write(1, b"computed ")
            return number * RATE
        fast = cache.memoize()(slow)
        @cache.memoize
        def recursive(number):
            return slow(number) if number < 3 else recursive(number - 1)
        if __name__ == "__main__":
            for f in fast, recursive:
                print(f(1), sum({pool}), f(2), flush=True)
    """)
    arguments = ["-c", (project.root / "main.py").read_text()] if is_notebook else []
    assert project.run(*arguments) == ["computed", "computed", "3", "9", "6"] * 2


def named(frame, name):
    frame.name = name
    return frame


def behaviour(value):
    """What a function can see of it, found without the fingerprint."""
    if isinstance(value, pd.DataFrame):
        return getattr(value, "name", None), [behaviour(value[name]) for name in value]
    if isinstance(value, pd.DatetimeIndex) and value.freq:
        return repr(value), [repr(value[-1] + step * value.freq) for step in range(9)]
    if hasattr(value, "to_pylist"):
        return str(getattr(value, "schema", None) or value.type), repr(value.to_pylist())
    cells = getattr(getattr(value, "array", None), "__arrow_array__", None)
    if cells and "pyarrow" in str(value.dtype):
        return behaviour(cells())
    return str(value.dtype), [repr(item) for item in value]


def random_value(dice):
    def cells(*choices):
        return [dice.choice(choices) for _ in range(2)]

    big, day = 2**53, pd.Timestamp("2020")
    makers = [
        lambda: np.array(cells(0, 1, big, big + 1), dice.choice(["i8", "u8", "f8", "O", "m8[ns]"])),
        lambda: pd.Series(cells(big, big + 1, None), dtype=dice.choice(["Int64", "O", "category"])),
        lambda: pd.Series(cells(0.0, -0.0, np.nan, None), dtype=dice.choice(["Float64", "O"])),
        lambda: pd.Series(cells(day, day + pd.Timedelta(1), pd.NaT), dtype="M8[ns]"),
        lambda: pd.Series(cells(big, big + 1, 0), dtype="Sparse[int]"),
        lambda: named(pd.DataFrame({"a": cells(0, 1)}), dice.choice("xy")),
        lambda: pd.bdate_range(day, None, 2, "C", holidays=cells("2020-01-06", "2020-01-07")),
    ]
    if importlib.util.find_spec("pyarrow"):
        import pyarrow as pa
        arrows = [
            lambda: pa.array(cells({"a": big}, {"a": big + 1}, None), pa.struct({"a": "int64"})),
            lambda: pa.array(cells([np.nan], [None], []), pa.list_(pa.float64())),
            lambda: pa.array(cells(0, 1, None), dice.choice([pa.timestamp, pa.duration])("ns")),
        ]
        makers += [lambda: pd.Series(pd.arrays.ArrowExtensionArray(dice.choice(arrows)()))] * 3
        makers += [*arrows, lambda: pa.table({"a": dice.choice(arrows)()})]
    return dice.choice(makers)()


def test_values_that_behave_differently_never_share_a_key(cache):
    dice, memoized = random.Random(sys.version_info.minor), cache.memoize(lambda value: [0])
    for _ in range(600):
        value = random_value(dice)
        expected = behaviour(value)
        assert cache.fetch("n", {"value": value}, lambda: expected) == expected
        memoized(value)
    assert min(cache.stats(name)["hits"] for name in ("n", memoized.namespace)) > 200


@pytest.mark.parametrize("pool", [
    parameter("joblib.Parallel(2)(map(joblib.delayed(f), [1, 2]))", needs="joblib"),
    "futures.ProcessPoolExecutor(2, get_context('spawn')).map(f, [1, 2])",
])
def test_a_function_travels_with_lambdas_in_its_options(project, pool):
    project.script(f"""
        {"import joblib" if "joblib" in pool else ""}
        from concurrent import futures
        from multiprocessing import get_context
        @cache.memoize(tags=lambda number: f"n:{{number}}", files=lambda: "main.py")
        def f(number):
            os.write(1, b"computed ")
            return number
        if __name__ == "__main__":
            print(f(1), sum({pool}), f(2), flush=True)
            cache.invalidate("n:2")
            print(f(2))
    """)
    assert project.run() == ["computed", "computed", "1", "3", "2", "computed", "2"]
