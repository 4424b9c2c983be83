"""What the project's functools caches hold is an input of the computations that reach them.

An entry that a watched computation made stands for all that the computation read, while none of
that has changed. Of any other entry nothing is known, so the cache's contents go into the key.
"""

import gc
import math
import os
import re
import weakref
from dataclasses import dataclass, field
from typing import Any

from . import _bytecode, _native, _taps

_PURE_NAMES = {
    *(name for kind in (str, int, list, dict, set, re.Pattern, math) for name in dir(kind)),
    *"abs all any dict enumerate float int isinstance len list math max min range re".split(),
    *"round set sorted str sum tuple zip".split(),
}


@dataclass
class _Origins:
    misses: int = 0  # that watched computations account for
    paths: dict[bytes, tuple[int, object]] = field(default_factory=dict)  # access and stamp
    variables: dict[bytes, bytes | None] = field(default_factory=dict)
    is_unknown: bool = False

    def hold(self) -> bool:
        return (
            not self.is_unknown
            and all(_stamp(path) == stamp for path, (_, stamp) in self.paths.items())
            and all(os.environb.get(name) == value for name, value in self.variables.items())
        )


_origins: "weakref.WeakKeyDictionary[Any, _Origins]" = weakref.WeakKeyDictionary()


def _stamp(path: bytes) -> object:
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns


def is_pure(cache: Any) -> bool:
    """Whether it plainly only calculates, so that its entries hold nothing from outside. One with
    no parameters is there to share an object, which may change."""
    code = getattr(cache.__wrapped__, "__code__", None)
    if not code or not code.co_argcount or set(code.co_freevars) - {code.co_name}:
        return False
    names = _bytecode.names(code) - {code.co_name}
    own = names & cache.__wrapped__.__globals__.keys() - {"math", "re"}
    return names <= _PURE_NAMES and not own


def state(cache: Any) -> tuple[int, bool]:
    """Changes whenever unexplained_contents() must be taken again."""
    info = cache.cache_info()
    if not info.currsize:
        _origins.pop(cache, None)
        return 0, True
    origins = _origins.get(cache, _Origins())
    holds = origins.hold()
    return info.misses - (origins.misses if holds else 0), holds


def unexplained_contents(cache: Any) -> object:
    if state(cache) == (0, True):
        return None
    # The C implementation shows its entries only to the garbage collector.
    return tuple(
        tuple(item.items()) if type(item) is dict else item
        for item in gc.get_referents(cache)
        if not isinstance(item, type) and item is not vars(cache) and item is not cache.__wrapped__
        if type(item) is not object and not _is_table_of_links(item)
    )


def _is_table_of_links(item: object) -> bool:
    first = next(iter(item.values()), None) if type(item) is dict else None
    return type(first).__name__ == "_lru_list_elem"


class Use:
    """The caches that one computation can reach, as they were when it began."""

    def __init__(self, caches: dict[Any, bool]) -> None:
        """True marks a cache whose contents belong in the key, but have no fingerprint."""
        self._is_opaque = caches
        self._before = [(cache, cache.cache_info()) for cache in caches]

    def end(self, watch: _native.Watch) -> None:
        for cache, before in self._before:
            if before.currsize and cache.cache_info().hits != before.hits:
                _inherit(_origins.get(cache, _Origins()), watch)
                if self._is_opaque[cache]:
                    watch.outside(f"used what {cache.__name__!a} had kept", False)
        for cache, before in self._before:
            if cache.cache_info().misses > before.misses:
                _record(cache, before.misses, watch)


def _inherit(origins: _Origins, watch: _native.Watch) -> None:
    if origins.hold():
        # It may have been named relative to the working directory.
        for path, (access, _) in origins.paths.items():
            watch.path(access, path)
            watch.path(access, os.path.relpath(path))
        for name, value in origins.variables.items():
            _taps.note_variable(watch, name, value)


def _is_beyond_files(watch: _native.Watch) -> bool:
    notes = watch.notes
    return any((watch.saw_outside, watch.used_cache, notes.context_names, notes.uses_sqlite))


def _record(cache: Any, misses_before: int, watch: _native.Watch) -> None:
    origins = _origins.setdefault(cache, _Origins())
    misses = cache.cache_info().misses
    # A computation inside this one may have accounted for some already.
    origins.is_unknown |= _is_beyond_files(watch) or origins.misses < misses_before
    origins.misses = misses
    origins.variables.update(watch.notes.variables)
    for path, access, is_output in watch.paths():
        if not is_output and not os.path.isdir(path) or access & _native.PATH_LIST:
            origins.paths.setdefault(path, (access, _stamp(path)))
