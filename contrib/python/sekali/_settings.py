"""The settings of libraries that change what a function gives, as fields of its key.

A setting at its default gives no field, so a key reads the same before and after the library is
imported. No library is imported here.
"""

import functools
import hashlib
import operator
import os
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from . import _duckdb, _libraries, _native
from ._objects import Reducer
from ._snapshot import Snapshot

Fields = tuple[tuple[bytes, bytes], ...]  # names and digests

# Of Python's own modules, these have settings beyond the time zone, or give any library's values.
_STANDARD_WITH_SETTINGS = {
    *("_decimal", "_pickle", "_pydecimal", "_sqlite3", "decimal", "fractions", "importlib"),
    *("pickle", "shelve", "sqlite3", "statistics"),
}
_DECIMAL_NUMBERS = operator.attrgetter("prec", "rounding", "Emin", "Emax", "capitals", "clamp")
_DECIMAL_DEFAULTS = 28, "ROUND_HALF_EVEN", -999999, 999999, 1, 0
_NUMPY_ERRORS = {"divide": "warn", "over": "warn", "under": "ignore", "invalid": "warn"}
_NUMPY_PRINTING = {
    "edgeitems": 3, "threshold": 1000, "floatmode": "maxprec", "precision": 8, "suppress": False,
    "linewidth": 75, "nanstr": "nan", "infstr": "inf", "sign": "-", "legacy": False,
    "formatter": None, "override_repr": None,
}
_POLARS_DEFAULTS = {
    "set_fmt_float": "mixed", "set_thousands_separator": "", "set_decimal_separator": ".",
    "set_trim_decimal_zeros": False,
}


def _changed(values: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    if values == defaults:
        return {}
    return {name: value for name, value in values.items() if value != defaults.get(name)}


@functools.cache
def _system_zone() -> bytes:
    try:
        with open("/etc/localtime", "rb") as file:
            return hashlib.sha256(file.read()).digest()
    except OSError:
        return b""


def _time_zone(_: object, __: Reducer, guards: _native.Guards) -> object:
    """mktime() follows $TZ at once, and the other functions after tzset()."""
    variable = guards.item(getattr(os.environ, "_data"), b"TZ", _system_zone())
    return variable, guards.item(vars(time), "tzname", None), time.timezone, time.altzone


@functools.cache
def _usual_traps(decimal: Any) -> Any:
    traps = [decimal.DivisionByZero, decimal.InvalidOperation, decimal.Overflow]
    return decimal.Context(traps=traps)


def _decimal(decimal: Any, _: Reducer) -> object:
    context = decimal.getcontext()
    numbers = _DECIMAL_NUMBERS(context)
    if numbers == _DECIMAL_DEFAULTS and context.traps == _usual_traps(decimal).traps:
        return None
    return numbers, {signal.__name__ for signal, is_set in dict(context.traps).items() if is_set}


def _numpy(numpy: Any, _: Reducer) -> object:
    printing = numpy.get_printoptions()
    printing.setdefault("override_repr")  # from numpy 2.1
    return _changed(numpy.geterr(), _NUMPY_ERRORS) | _changed(printing, _NUMPY_PRINTING)


def _polars(polars: Any, _: Reducer) -> object:
    return _changed(polars.Config.state(if_set=True), _POLARS_DEFAULTS)


def _sklearn(sklearn: Any, _: Reducer) -> object:
    return _changed(sklearn.get_config(), sklearn._config._global_config)


def _matplotlib(matplotlib: Any, _: Reducer) -> object:
    """The back end is chosen late, and reading it would choose it."""
    changed = _changed(
        dict(dict.items(matplotlib.rcParams)), dict(dict.items(matplotlib.rcParamsDefault))
    )
    return {name: value for name, value in changed.items() if not name.startswith("backend")}


class _Remembered:
    """For settings that are many, and seldom change. `read` guards what it reads."""

    def __init__(self, read: Callable[[Any, Reducer, _native.Guards], object]) -> None:
        self._read = read
        self._last: tuple[_native.Guards, bytes | None] | None = None

    def __call__(self, module: Any, reducer: Reducer) -> bytes | None:
        last = self._last
        if not last or not last[0].hold():
            guards = _native.Guards()
            value = self._read(module, reducer, guards)
            last = self._last = guards, _native.encode(value, reducer) if value else None
        return last[1]


def _pandas(pandas: Any, _: Reducer, guards: _native.Guards) -> object:
    config, changed = pandas._config.config, {}
    for name, option in tuple(config._registered_options.items()):
        value = config._global_config
        for part in name.split("."):
            value = guards.item(value, part, None)
        if value is not option.defval and value != option.defval:
            changed[name] = value
    return changed


def _django_settings(conf: Any, reducer: Reducer, guards: _native.Guards) -> object:
    """CACHES is left out, since it may hold the upstream's secret."""
    holder = settings = guards.item(vars(conf.settings), "_wrapped", None)
    if not conf.settings.configured:
        return None
    while holder not in (None, conf.global_settings):
        guards.watch(vars(holder))
        holder = vars(holder).get("default_settings")
    changed = {}
    for name in dir(settings):
        value = getattr(settings, name) if name.isupper() and name != "CACHES" else None
        if value is not None and value is not getattr(conf.global_settings, name, None):
            try:
                changed[name] = _native.encode(value, reducer, guards)
            except Exception:
                changed[name] = type(value).__name__.encode()  # a connection or the like
    return changed


def _django_language(translation: Any, _: Reducer) -> object:
    settings = sys.modules["django.conf"].settings
    language = translation.get_language() if settings.configured else None
    return None if not settings.configured or language == settings.LANGUAGE_CODE else [language]


def _django_zone(timezone: Any, _: Reducer) -> object:
    return getattr(timezone._active, "value", None)


def _django_urls(urls: Any, _: Reducer) -> object:
    """Each request sets both, to their defaults unless a middleware has others."""
    settings = sys.modules["django.conf"].settings
    usual = getattr(settings, "ROOT_URLCONF", None) if settings.configured else None
    routing = urls.get_script_prefix(), urls.get_urlconf(usual)
    return None if routing == ("/", usual) else routing


def _flush_hdf5(h5py: Any, _: Reducer) -> None:
    """All handles of a file share what one has written, so the file must have it too."""
    for file in h5py.h5f.get_obj_ids(types=h5py.h5f.OBJ_FILE):
        if file.get_intent() & h5py.h5f.ACC_RDWR:
            h5py.h5f.flush(file)


_ZONE = "time.zone"
# These two take long, and count only for a function that is seen to use them.
_DUCKDB = "duckdb.default_connection"
_HDF5 = "h5py.open_files"

# The name in the key and for ignore=, the module, and what reads it.
_SETTINGS: tuple[tuple[str, str, Callable[[Any, Reducer], object]], ...] = (
    (_ZONE, "time", _Remembered(_time_zone)),
    ("decimal.context", "decimal", _decimal),
    ("numpy.options", "numpy", _numpy),
    ("pandas.options", "pandas", _Remembered(_pandas)),
    ("polars.Config", "polars", _polars),
    ("sklearn.config", "sklearn", _sklearn),
    ("matplotlib.rcParams", "matplotlib", _matplotlib),
    ("django.settings", "django.conf", _Remembered(_django_settings)),
    ("django.language", "django.utils.translation", _django_language),
    ("django.timezone", "django.utils.timezone", _django_zone),
    ("django.urls", "django.urls", _django_urls),
    (_DUCKDB, "duckdb", lambda duckdb, _: _duckdb.default_connection(duckdb)),
    (_HDF5, "h5py", _flush_hdf5),
)


def _fields(ignored: frozenset[str], reducer: Reducer) -> Fields:
    found = []
    for name, module_name, read in _SETTINGS:
        if module_name not in sys.modules or name in ignored:
            continue
        try:
            if value := read(sys.modules[module_name], reducer):
                found.append((b"(%s)" % name.encode(), _native.encode(value, reducer)))
        except Exception as error:
            if _libraries.imported(module_name):
                raise TypeError(
                    f"{error}; name {name!r} in ignore= if it does not affect the result"
                ) from None
    return tuple(found)


class Plan(NamedTuple):
    guarded: Fields  # by the snapshot, so that they cost a hit next to nothing
    read: Callable[[], Fields]
    always_reads: bool  # or else only for an argument that is no plain built-in


def plan(snapshot: Snapshot, ignored: frozenset[str], reducer: Reducer) -> Plan:
    guarded: Fields = ()
    if snapshot.libraries - {"builtins"} and _ZONE not in ignored:
        zone = _time_zone(time, reducer, snapshot.guards)
        guarded = ((b"(%s)" % _ZONE.encode(), _native.encode(zone, reducer)),)
    unread = ignored.union(
        [_ZONE] if guarded else (),
        () if snapshot.uses_default_duckdb else [_DUCKDB],
        () if "h5py" in snapshot.libraries else [_HDF5],
    )
    without_settings = sys.stdlib_module_names - _STANDARD_WITH_SETTINGS
    read = functools.partial(_fields, unread, reducer)
    return Plan(guarded, read, not snapshot.libraries <= without_settings)
