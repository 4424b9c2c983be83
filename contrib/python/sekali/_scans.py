"""The objects of polars and pyarrow that stand for files that are yet to be read."""

import os
import re
from typing import Any

_SCANNED = re.compile(r" SCAN \[(.+?)(?:, \.\.\. \d+ other sources)?\]$", re.MULTILINE)


def polars_plan(value: Any) -> tuple[object, None, tuple[bytes, ...]]:
    """Of an expression or a lazy frame. A frame keeps the files that its pattern once matched, and
    what it has read of the first, but its pickle has only the pattern."""
    state = value.__getstate__()
    plan = value.explain(optimized=False) if hasattr(value, "explain") else ""
    if b"PLPYFN" in state or "PYTHON" in plan:
        raise TypeError("polars hides the Python function in it; pass the function by itself")
    names = (name for listed in _SCANNED.findall(plan) for name in (listed, *listed.split(", ")))
    paths = tuple(os.fsencode(name) for name in names if os.path.isfile(name))
    return (type(value), state, plan), None, paths


def parquet_fragment(fragment: Any) -> tuple[object, object, tuple[bytes, ...]]:
    """Once it has been read, its pickle lists its row groups."""
    build, (*arguments, groups) = fragment.__reduce__()
    is_whole = groups is None or groups == list(range(fragment.metadata.num_row_groups))
    return (type(fragment), build, None if is_whole else groups), tuple(arguments), ()


RULES = {
    "polars.expr.expr.Expr": polars_plan,
    "polars.lazyframe.frame.LazyFrame": polars_plan,
    "pyarrow._dataset_parquet.ParquetFileFragment": parquet_fragment,
}
