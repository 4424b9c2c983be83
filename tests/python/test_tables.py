"""numpy and pandas values, and the sales example."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import sekali

SALES = Path(__file__).parents[2] / "contrib/examples/sales.py"


class Measured(np.ndarray):
    pass


def measured(unit):
    array = np.zeros(2).view(Measured)
    array.unit = unit
    return array


def arrays():
    zeros = np.zeros(6, "i8")
    yield from (zeros, zeros.reshape(2, 3), zeros.reshape(3, 2), zeros.view("f8"))
    yield zeros.view(">i8")
    yield from (zeros.view("M8[s]"), zeros.view("M8[ms]"), zeros[:0], zeros[:0].reshape(0, 2))
    yield from (zeros.view([("a", "i8")]), zeros.view([("b", "i8")]), np.array(0), np.array([0]))
    yield from (np.int64(0), np.int32(0), np.float64(0), 0, 0.0, np.str_(""), np.dtype("i8"))
    square = np.arange(9).reshape(3, 3)
    yield from (square, square.T, square[::2], square[:, ::2], square[::-1])
    yield from (np.array([value, "x"], object) for value in (1, 1.0, True, None))
    yield from (np.ma.array([1, 2], mask=mask) for mask in ([0, 1], [1, 0]))
    yield from (measured("m"), measured("g"), np.sin, np.cos, np.mean, np.median)
    for position in 0, 5_000, 99_999:
        large = np.zeros(100_000)
        large[position] = 1
        yield large


def frames():
    def frame():
        return pd.DataFrame({"city": ["Solo", "Medan"], "amount": [1, 2]})

    noted = frame()
    noted.attrs["currency"] = "IDR"
    yield from (frame(), noted, frame().replace("Solo", "Bali"), frame().replace(2, 3))
    yield from (frame().rename(columns={"city": "town"}), frame()[["amount", "city"]])
    yield from (frame().set_axis([5, 6]), frame().rename_axis("row"), frame()[::-1], frame()[:0])
    yield from (frame().rename_axis(columns="what"), frame().set_axis(["a", "a"], axis=1))
    yield from (frame().set_index("city"), frame().set_index(["city", "amount"]))
    yield from (frame().astype({"amount": dtype}) for dtype in ("f8", "i4", "Int64", "O", "string"))
    yield from (frame().amount, frame().amount.rename("sum"), pd.Series([1, None], dtype="Int64"))
    for categories, ordered in ("ab", False), ("ba", False), ("abc", False), ("ab", True):
        yield pd.Series(pd.Categorical(["a"], list(categories), ordered))
    days = pd.date_range("2020", periods=3)
    yield from (days, pd.DatetimeIndex(list(days)), days.tz_localize("UTC"), days.to_period("D"))
    yield from (pd.Series(days.tz_localize("UTC").tz_convert(zone))
                for zone in ("UTC", "Europe/Paris"))
    yield from (pd.Series([value]) for value in ([1], [2], pd.NA, pd.NaT, None, Path("a")))
    yield from (pd.Series(pd.cut([1], bins)) for bins in ([0, 2], [0, 3]))
    yield from (pd.Timestamp("2020"), pd.Timestamp("2020", tz="UTC"), pd.arrays.SparseArray([1]))


def test_different_tables_miss_and_their_copies_hit(is_new):
    for expected in True, False:
        for index, value in enumerate([*arrays(), *frames()]):
            assert is_new(value) == expected, (index, value)


def test_memory_layout_does_not_matter(is_new):
    array = np.arange(12).reshape(3, 4)[:, ::2]
    assert is_new(array) and not is_new(array.copy()) and not is_new(np.asfortranarray(array))
    grown = pd.DataFrame({"a": [1]})
    grown["b"] = 2
    assert is_new(grown) and not is_new(pd.DataFrame([[1, 2]], columns=["a", "b"]))


def test_tables_edited_in_place(cache):
    weights, prices = np.ones(3), pd.DataFrame({"price": [1, 2]})

    @cache.memoize()
    def total(frame):
        return weights.sum() + prices.price.sum() + frame.groupby("city").amount.sum().sum()

    frame = pd.DataFrame({"city": ["Solo"], "amount": [0]})
    assert total(frame) == total(frame) == 6 and cache.stats()["hits"] == 1
    weights[0] = 2
    assert total(frame) == 7
    prices.loc[0, "price"] = 2
    assert total(frame) == 8
    frame.iat[0, 1] = 1
    assert total(frame) == 9


def test_a_returned_table_is_the_callers_own(cache):
    zeros = cache.memoize()(lambda: np.zeros(100_000))
    for _ in range(3):
        array = zeros()
        assert not array.any()
        array[0] = 1


def test_the_sales_job(project, cache):
    project.write("orders.csv", "id,city,amount\n1,Solo,1.5\n2,Medan,4\n3,Solo,1\n")
    copies = [project.start(SALES, "orders.csv") for _ in range(2)]
    for copy in copies:
        assert project.finish(copy) == ["city,amount", "Medan,4.00", "Solo,2.50"]
    project.edit("orders.csv", "3,Solo,1\n", "3,Solo,1\n4,Solo,2\n")
    assert project.run(SALES, "orders.csv") == ["city,amount", "Solo,4.50", "Medan,4.00"]
    counters = cache.stats("sales.sales_by_city")
    assert (counters["misses"], counters["hits"]) == (2, 1)


@pytest.mark.parametrize("dates", [
    lambda day: pd.to_datetime(day),
    lambda day: pd.date_range(end=day, periods=7),
    lambda day: pd.to_datetime(["2020-01-01"]) < day,
])
def test_the_text_today_is_the_clock(cache, dates):
    memoized = cache.memoize(dates)
    memoized("3 Jan 2020")
    with pytest.warns(sekali.CacheWarning, match="time of day"):
        memoized("today")
    assert memoized.explain("3 Jan 2020") and not memoized.explain("today")
