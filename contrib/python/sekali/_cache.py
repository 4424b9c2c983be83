"""The public class Cache."""

import faulthandler
import functools
import inspect
import os
import sys
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Any, ParamSpec, TypeVar, overload

from . import _computation, _native, _values  # noqa: F401 (the extension calls them)
from ._memoize import Options, memoized
from ._policy import DEFAULT_WAIT_SECONDS, Duration, policy, size_limit
from ._snapshot import argument_reducer

_P = ParamSpec("_P")
_R = TypeVar("_R")
_Path = str | os.PathLike[str]
_Paths = _Path | Iterable[_Path]
_Names = str | Iterable[str]

_DEFAULT_POLICY = policy()


def _keep_fault_guard() -> None:
    """faulthandler.disable() restores the handlers that it found, and so removes the store's."""
    disable = faulthandler.disable

    @functools.wraps(disable)
    def disable_and_restore() -> Any:
        was_enabled = disable()
        _native.restore_fault_guard()
        return was_enabled

    if faulthandler.is_enabled() and not hasattr(disable, "__wrapped__"):
        faulthandler.disable = disable_and_restore


@functools.lru_cache(maxsize=16)
def _reopened(path: str, max_size: int | str | None) -> "Cache":
    """A pool's worker gets the cache anew with each task."""
    return Cache(path, max_size=max_size)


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
        _keep_fault_guard()
        self._store = _native.Store(store, size_limit(max_size))
        self._reducer = argument_reducer(frozenset())

    @overload
    def memoize(self, function: Callable[_P, _R], /) -> _native.Memoized[_P, _R]: ...

    @overload
    def memoize(
        self,
        *,
        ttl: Duration | None = None,
        stale: Duration = 0,
        wait: Duration = DEFAULT_WAIT_SECONDS,
        verify: float = 0,
        files: _Paths | Callable[..., _Paths] = (),
        ignore_files: _Paths = (),
        env: _Names = (),
        ignore: _Names = (),
        mutates: _Names = (),
        version: object = None,
    ) -> Callable[[Callable[_P, _R]], _native.Memoized[_P, _R]]: ...

    def memoize(  # type: ignore[misc]
        self, function: Any = None, /, *, ttl: Any = None, stale: Any = 0,
        wait: Any = DEFAULT_WAIT_SECONDS, verify: float = 0, files: Any = (),
        ignore_files: Any = (), env: Any = (), ignore: Any = (), mutates: Any = (),
        version: object = None,
    ) -> Any:
        """A decorator that computes a function once for each distinct input.

        A result is reused while the arguments, the code, the variables that it uses and all that it
        read are the same. `files` and `env` add what another process reads for it; `ignore` and
        `ignore_files` leave things out; `mutates` names arguments that it changes; a new `version`
        starts afresh.
        """
        numbers = policy(ttl, stale, wait, verify)
        options = Options.parse(files, ignore_files, env, ignore, mutates, version)
        if function is None:
            return lambda function: memoized(function, self, numbers, options)
        if not callable(function) and not hasattr(function, "__get__"):
            raise TypeError(f"memoize takes its options by name, as in ttl={function!r}")
        return memoized(function, self, numbers, options)

    def cache(
        self, function: Callable[_P, _R], ignore: _Names | None = None
    ) -> _native.Memoized[_P, _R]:
        """As joblib.Memory.cache, which scikit-learn calls for `Pipeline(memory=cache)`."""
        parameters = inspect.signature(function).parameters
        is_sklearn = str(getattr(function, "__module__", "")).startswith("sklearn.")
        # It fits the transformer that it is given, and returns that.
        mutates = {"transformer"} & parameters.keys() if is_sklearn else ()
        settings = sys.modules["sklearn"].get_config() if is_sklearn else None
        options = Options.parse((), (), (), ignore or (), mutates, settings)
        return memoized(
            function, self, _DEFAULT_POLICY, options._replace(follows_package=not is_sklearn)
        )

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

    async def afetch(
        self,
        namespace: str,
        fields: dict[str, Any],
        compute: Callable[[], Awaitable[_R]],
        *,
        ttl: Duration | None = None,
        stale: Duration = 0,
        wait: Duration = DEFAULT_WAIT_SECONDS,
        verify: float = 0,
    ) -> _R:
        """As fetch(), for a coroutine function. Waiting never blocks the event loop."""
        from . import _async  # asyncio takes long to import

        numbers = policy(ttl, stale, wait, verify)
        request = self._store.prepare(namespace, fields, self._reducer, numbers, None)
        value: _R = await _async.fetch(request, compute)
        return value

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

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopened, (self.path, self._max_size)
