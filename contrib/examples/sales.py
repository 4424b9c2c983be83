#!/usr/bin/env python3
"""Sums sales per city, once for each distinct content of the orders file.

    sales.py orders.csv

The file needs the columns city and amount. Start several copies at once: one computes, and the
others read its result. A changed row, or a change to the code below, computes afresh.
"""

import argparse
import sys
from pathlib import Path

import pandas
import sekali

cache = sekali.Cache()


@cache.memoize()
def sales_by_city(orders: Path) -> pandas.DataFrame:
    print(f"reading {orders}", file=sys.stderr)
    table = pandas.read_csv(orders, usecols=["city", "amount"])
    return table.groupby("city").sum().sort_values("amount", ascending=False)


def main() -> None:
    parser = argparse.ArgumentParser(description="Sum sales per city.")
    parser.add_argument("orders", type=Path, help="a CSV file with the columns city and amount")
    orders = parser.parse_args().orders
    try:
        sales_by_city(orders).to_csv(sys.stdout, float_format="%.2f")
    except (OSError, ValueError) as error:
        sys.exit(f"{parser.prog}: {orders}: {error}")


if __name__ == "__main__":
    main()
