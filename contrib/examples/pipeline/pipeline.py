#!/usr/bin/env python3
"""A morning's job: each day's CSV becomes a parquet file, in a pool of workers, and those a report.

Run it in a directory with config.toml and orders/*.csv. Nothing is declared to sekali, yet each
step runs again only when something that it read has changed. Parquet needs pyarrow; without that,
set format = "pickle" in config.toml.
"""

import os
import sys
import tomllib
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import cleaning
import pandas
import sekali

cache = sekali.Cache()


def config() -> dict[str, Any]:
    return tomllib.loads(Path("config.toml").read_text())


@cache.memoize
def convert(day: str) -> str:
    sys.stderr.write(f"converting {day}\n")
    settings = config()
    orders = cleaning.clean(pandas.read_csv(f"orders/{day}.csv"), settings["least_amount"])
    table = f"tables/{day}.{settings['format']}"
    getattr(orders, f"to_{settings['format']}")(table)
    return table


@cache.memoize
def report(tables: list[str]) -> str:
    sys.stderr.write("reporting\n")
    orders = pandas.concat(map(getattr(pandas, f"read_{config()['format']}"), tables))
    totals = orders.groupby("city").amount.sum() * float(os.environ.get("EXCHANGE_RATE", 1))
    return str(totals.to_csv(float_format="%.2f"))


if __name__ == "__main__":
    os.makedirs("tables", exist_ok=True)
    days = sorted(path.stem for path in Path("orders").glob("*.csv"))
    with ProcessPoolExecutor(2) as pool:
        print(report(list(pool.map(convert, days))), end="")
