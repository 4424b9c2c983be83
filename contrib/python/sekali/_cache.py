"""The public class Cache."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NoReturn, ParamSpec, TypeVar

from . import _native
from ._memoize import Options, memoized
from ._policy import DEFAULT_WAIT_SECONDS, Duration, policy, size_limit
from ._snapshot import argument_reducer

_P = ParamSpec("_P")
_R = TypeVar("_R")
_Path = str | os.PathLike[str]

_DEFAULT_POLICY = policy()


@dataclass(frozen=True)
class Status:
    """True while the store is in use. As text, it names the path and the cause of any trouble."""

    ok: bool
    message: str

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        return self.message


class Cache:
    """A handle on a store. Threads can share it, and it survives fork and pickling.

    `store` is a name or a path; the default is $SEKALI_STORE, else "default". `max_size`, such as
    "2G", applies if this creates the store. If the store is unusable, values are computed as they
    would be without it, with one CacheWarning.
    """

    def __init__(self, store: _Path | None = None, *, max_size: int | str | None = None) -> None:
        if isinstance(store, os.PathLike):
            store = os.path.abspath(store)  # Path("./cache") has lost the "/" that marks a path
        self._max_size = max_size
        self._store = _native.Store(store, size_limit(max_size))
        self._reducer = argument_reducer(frozenset())

    def memoize(
        self,
        *misplaced: NoReturn,
        ttl: Duration | None = None,
        stale: Duration = 0,
        wait: Duration = DEFAULT_WAIT_SECONDS,
        verify: float = 0,
        files: _Path | Iterable[_Path] = (),
        env: str | Iterable[str] = (),
        ignore: str | Iterable[str] = (),
        version: object = None,
    ) -> Callable[[Callable[_P, _R]], _native.Memoized[_P, _R]]:
        """A decorator that computes a function once for each distinct input.

        The key covers the arguments, the files that they name, the function's code, and the
        project's code and variables that it uses. `files` and `env` add paths, patterns and
        environment variables; `ignore` leaves parameters and variables out; a new `version` starts
        afresh.
        """
        if misplaced:
            raise TypeError("write @cache.memoize() with parentheses, and its options by name")
        numbers = policy(ttl, stale, wait, verify)
        options = Options.parse(files, env, ignore, version)
        return lambda function: memoized(function, self._store, numbers, options)

    def fetch(
        self,
        namespace: str,
        fields: dict[str, Any],
        compute: Callable[[], _R],
        *,
        ttl: Duration | None = None,
        stale: Duration = 0,
        wait: Duration = DEFAULT_WAIT_SECONDS,
        verify: float = 0,
    ) -> _R:
        """The stored value, or else compute()'s, which one caller computes for all.

        The key is the namespace and the fields alone, so put the code's release in them.
        """
        numbers = policy(ttl, stale, wait, verify)
        return self._store.fetch(namespace, fields, self._reducer, numbers, compute)

    def get(
        self,
        namespace: str,
        fields: dict[str, Any],
        default: Any = None,
        *,
        ttl: Duration | None = None,
    ) -> Any:
        """The stored value if it is no older than `ttl`, or else `default`. It never waits."""
        numbers = _DEFAULT_POLICY if ttl is None else policy(ttl)
        return self._store.get(namespace, fields, self._reducer, numbers, default)

    def put(
        self,
        namespace: str,
        fields: dict[str, Any],
        value: object,
        *,
        ttl: Duration | None = None,
        stale: Duration = 0,
    ) -> bool:
        """Stores a value. False if that did not take effect."""
        return self._store.put(namespace, fields, self._reducer, policy(ttl, stale), value)

    def delete(self, namespace: str, fields: dict[str, Any]) -> bool:
        """True if the key now has no value, whether or not it had one."""
        return self._store.delete(namespace, fields, self._reducer, _DEFAULT_POLICY, None)

    def stats(self, namespace: str | None = None) -> dict[str, float]:
        """The counters of one namespace or of the whole store; empty if the store is unusable."""
        return self._store.stats(namespace)

    @property
    def path(self) -> str:
        """The store's directory."""
        return self._store.path()

    @property
    def status(self) -> Status:
        return Status(*self._store.status())

    def __repr__(self) -> str:
        return f"sekali.Cache({self.path!r})"

    def __getstate__(self) -> tuple[str, int | str | None]:
        return self.path, self._max_size

    def __setstate__(self, state: tuple[str, int | str | None]) -> None:
        Cache.__init__(self, state[0], max_size=state[1])
