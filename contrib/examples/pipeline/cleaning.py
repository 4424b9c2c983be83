"""The pipeline's helper module."""

import pandas

SPELLINGS = {"Surakarta": "Solo"}


def clean(orders: pandas.DataFrame, least_amount: float) -> pandas.DataFrame:
    orders = orders[orders.amount >= least_amount]
    return orders.assign(city=orders.city.replace(SPELLINGS))
