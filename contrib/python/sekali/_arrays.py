"""The contents of numpy and pandas objects, without importing either.

Equal arrays must come out alike however they lie in memory, which their pickles do not.
"""

import sys
from collections.abc import Callable
from pickle import PickleBuffer
from typing import Any

_PANDAS_INTERNALS = {"_attrs", "_cacher", "_flags", "_is_copy", "_item_cache", "_mgr", "_name"}


def _dtype(dtype: Any) -> object:
    return dtype.str if dtype.kind in "biufcmMOSU" else repr(dtype), dict(dtype.metadata or {})


def _array(array: Any) -> object:
    if array.dtype.hasobject:
        return _dtype(array.dtype), array.shape, array.ravel().tolist()
    flat = sys.modules["numpy"].ascontiguousarray(array).reshape(-1)
    data = PickleBuffer(flat.view("u1")) if flat.nbytes else None
    return _dtype(array.dtype), array.shape, data


def _scalar(scalar: Any) -> object:
    return _array(sys.modules["numpy"].asarray(scalar))


def _cells(column: Any) -> object:
    """Of a Series or an Index."""
    dtype = column.dtype
    if isinstance(dtype, sys.modules["numpy"].dtype):
        return _array(column.to_numpy())
    return column.array


def _offset(offset: Any) -> object:
    """Its name leaves out its holidays."""
    return offset.n, offset.normalize, offset.kwds, getattr(offset, "calendar", None)


def _calendar(calendar: Any) -> object:
    return calendar.weekmask, calendar.holidays


def _extension_array(array: Any) -> object:
    """Converting it could round or merge its values, so what we do not know counts whole."""
    if type(array).__module__.startswith("pandas."):
        if hasattr(array, "categories"):
            return array.categories, array.ordered, array.codes
        if hasattr(array, "asi8"):
            return repr(array.dtype), getattr(array, "tz", None), array.freq, array.asi8
    state = array.__reduce_ex__(4)[1:]
    return repr(array.dtype), tuple(_without_cache(part) for part in state)


def _without_cache(state: Any) -> object:
    if isinstance(state, tuple):
        return tuple(_without_cache(part) for part in state)
    if isinstance(state, dict):
        return {name: item for name, item in sorted(state.items()) if name != "_cache"}
    return state


def _index(index: Any) -> object:
    names = tuple(index.names)
    if hasattr(index, "levels"):
        return names, tuple(index.levels), tuple(index.codes)
    if type(index).__name__ == "RangeIndex":
        return names, index.start, index.stop, index.step
    return names, getattr(index, "freq", None), _cells(index)


def _trimmings(table: Any) -> object:
    extras = tuple(getattr(table, name, None) for name in table._metadata)
    # What the class has too is an accessor that pandas has kept.
    own = {
        name: item
        for name, item in vars(table).items()
        if name not in _PANDAS_INTERNALS and not hasattr(type(table), name)
    }
    return table.index, table.attrs, table.flags.allows_duplicate_labels, extras, own


def _series(series: Any) -> object:
    return _trimmings(series), series.name, _cells(series)


def _frame(frame: Any) -> object:
    # items() can serve a column from a cache that a write through a view has left behind.
    columns = (frame.iloc[:, position] for position in range(frame.shape[1]))
    return _trimmings(frame), frame.columns, tuple(_cells(column) for column in columns)


_NUMPY_RULES = {"dtype": _dtype, "generic": _scalar, "busdaycalendar": _calendar}
_PANDAS_RULES = {"DataFrame": _frame, "Series": _series, "Index": _index}


def rule_for(cls: type) -> Callable[[Any], object] | None:
    """Subclasses of ndarray, which have masks, units and the like, are left to their pickles."""
    numpy, pandas = sys.modules.get("numpy"), sys.modules.get("pandas")
    if numpy and cls in (numpy.ndarray, numpy.memmap):
        return _array
    if pandas and issubclass(cls, pandas.api.extensions.ExtensionArray):
        return _extension_array
    if pandas and issubclass(cls, pandas.offsets.BaseOffset):
        return _offset
    for module, rules in (numpy, _NUMPY_RULES), (pandas, _PANDAS_RULES):
        for name, rule in rules.items():
            if module and issubclass(cls, getattr(module, name)):
                return rule
    return None
