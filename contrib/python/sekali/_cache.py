"""The public class Cache."""

import faulthandler
import functools
import inspect
import os
import warnings
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ParamSpec, TypeVar, overload

from . import _computation, _native, _upstream, _values  # noqa: F401 (the extension calls some)
from ._memoize import Options, memoized
from ._policy import DEFAULT_WAIT_SECONDS, Duration, Tags, policy, size_limit, tag_names
from ._snapshot import argument_reducer

_P = ParamSpec("_P")
_R = TypeVar("_R")
_Path = str | os.PathLike[str]
_Paths = _Path | Iterable[_Path]
_Names = str | Iterable[str]
Fields = dict[str, Any] | str

_DEFAULT_POLICY = policy()
_NO_TAGS = ()  # compared by identity, since an array of tags has no truth value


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
def shared_cache(
    path: str | None, max_size: int | str | None,
    upstream: _upstream.Upstream = _upstream.FROM_ENVIRONMENT,
) -> "Cache":
    """One handle for those who would open the store again and again, as a pool's tasks do."""
    return Cache(
        path, max_size=max_size, upstream=upstream.address, upstream_secret=upstream.secret
    )


def _cache_with_ticket(path: str, max_size: int | str | None, ticket: _upstream.Ticket) -> "Cache":
    upstream = _native.Tap(_upstream.redeem)(ticket, path)
    if upstream == _upstream.UNKNOWN:
        warnings.warn(
            f"an unpickled Cache of {path} caches nothing, since the process that had its "
            "upstream's settings is gone; open the Cache in this process before unpickling",
            _native.CacheWarning,
        )
    return shared_cache(path, max_size, upstream)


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
    "2G", is the limit of a new store, and a smaller store grows to it. `upstream` and
    `upstream_secret` take the place of $SEKALI_UPSTREAM and $SEKALI_UPSTREAM_SECRET. If the store
    is unusable, values are computed as they would be without it, with one CacheWarning.
    """

    def __init__(
        self,
        store: _Path | None = None,
        *,
        max_size: int | str | None = None,
        upstream: str | None = None,
        upstream_secret: str | None = None,
    ) -> None:
        if isinstance(store, os.PathLike):
            store = os.path.abspath(store)  # Path("./cache") has lost the "/" that marks a path
        self._max_size = max_size
        _keep_fault_guard()
        self._upstream = _upstream.parse(upstream, upstream_secret)
        self._store = _native.Store(store, size_limit(max_size), *self._upstream)
        _upstream.remember(self.path, self._upstream)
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
        tags: Tags | Callable[..., Tags] = (),
    ) -> Callable[[Callable[_P, _R]], _native.Memoized[_P, _R]]: ...

    def memoize(  # type: ignore[misc]
        self, function: Any = None, /, *, ttl: Any = None, stale: Any = 0,
        wait: Any = DEFAULT_WAIT_SECONDS, verify: float = 0, files: Any = (),
        ignore_files: Any = (), env: Any = (), ignore: Any = (), mutates: Any = (),
        version: object = None, tags: Any = (),
    ) -> Any:
        """A decorator that computes a function once for each distinct input.

        A result is reused while the arguments, the code, the variables that it uses and all that it
        read are the same. `files` and `env` add what another process reads for it; `ignore` and
        `ignore_files` leave things out; `mutates` names arguments that it changes; a new `version`
        starts afresh. `tags` are for invalidate(), and like `files` may be a function of the
        arguments.
        """
        numbers = policy(ttl, stale, wait, verify)
        options = Options.parse(files, ignore_files, env, ignore, mutates, version, tags)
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
        options = Options.parse((), (), (), ignore or (), mutates, None)
        return memoized(
            function, self, _DEFAULT_POLICY, options._replace(follows_package=not is_sklearn)
        )

    def fetch(
        self,
        namespace: str,
        fields: Fields,
        compute: Callable[[], _R],
        *,
        ttl: Duration | None = None,
        stale: Duration = 0,
        wait: Duration = DEFAULT_WAIT_SECONDS,
        verify: float = 0,
        tags: Tags = (),
    ) -> _R:
        """The stored value, or else compute()'s, which one caller computes for all.

        The key is the namespace and the fields alone, so put the code's release in them.
        """
        numbers = policy(ttl, stale, wait, verify)
        names = tag_names(tags) if tags is not _NO_TAGS else ()
        return self._store.fetch(namespace, fields, self._reducer, numbers, compute, names)

    async def afetch(
        self,
        namespace: str,
        fields: Fields,
        compute: Callable[[], Awaitable[_R]],
        *,
        ttl: Duration | None = None,
        stale: Duration = 0,
        wait: Duration = DEFAULT_WAIT_SECONDS,
        verify: float = 0,
        tags: Tags = (),
    ) -> _R:
        """As fetch(), for a coroutine function. Waiting never blocks the event loop."""
        from . import _async  # asyncio takes long to import

        numbers = policy(ttl, stale, wait, verify)
        names = tag_names(tags)
        request = self._store.prepare(namespace, fields, self._reducer, numbers, None, names)
        value: _R = await _async.fetch(request, compute)
        return value

    def get(
        self,
        namespace: str,
        fields: Fields,
        default: Any = None,
        *,
        ttl: Duration | None = None,
    ) -> Any:
        """The stored value if it is no older than `ttl`, or else `default`. It never waits."""
        numbers = _DEFAULT_POLICY if ttl is None else policy(ttl)
        return self._store.get(namespace, fields, self._reducer, numbers, default)

    def get_many(
        self,
        namespace: str,
        keys: Iterable[Fields] | Mapping[Any, Fields],
        *,
        ttl: Duration | None = None,
    ) -> dict[Any, Any]:
        """The hits, under their positions in a list or their keys in a mapping."""
        if isinstance(keys, str):
            raise TypeError("get_many takes a list of keys, not one str")
        get, numbers, missing = self._store.get, policy(ttl), object()
        labelled: Any = keys.items() if isinstance(keys, Mapping) else enumerate(keys)
        return {
            label: value
            for label, fields in labelled
            if (value := get(namespace, fields, self._reducer, numbers, missing)) is not missing
        }

    def put(
        self,
        namespace: str,
        fields: Fields,
        value: object,
        *,
        ttl: Duration | None = None,
        stale: Duration = 0,
        tags: Tags = (),
    ) -> bool:
        """Stores a value. False if that did not take effect."""
        names = tag_names(tags) if tags is not _NO_TAGS else ()
        return self._store.put(namespace, fields, self._reducer, policy(ttl, stale), value, names)

    def add(
        self,
        namespace: str,
        fields: Fields,
        value: object,
        *,
        ttl: Duration | None = None,
        tags: Tags = (),
        evictable: bool = False,
    ) -> bool:
        """Stores a value if the key has none. True for the one caller that stored it."""
        return self._store.add(
            namespace, fields, self._reducer, policy(ttl), (value, evictable), tag_names(tags)
        )

    def increment(
        self,
        namespace: str,
        fields: Fields,
        by: int = 1,
        *,
        ttl: Duration | None = None,
        tags: Tags = (),
        create: bool = True,
    ) -> int | None:
        """The new number, or None if nothing was counted. `ttl` and `tags` are a new counter's."""
        names = tag_names(tags) if tags is not _NO_TAGS else ()
        return self._store.increment(
            namespace, fields, self._reducer, policy(ttl), (by, create), names
        )

    def touch(
        self, namespace: str, fields: Fields, *, ttl: Duration | None = None, stale: Duration = 0
    ) -> bool:
        """Gives a value a new TTL, from now. False if there is none."""
        return self._store.touch(namespace, fields, self._reducer, policy(ttl, stale), None)

    def ttl(self, namespace: str, fields: Fields) -> float | None:
        """The seconds that a value has left, which may be FOREVER. None if there is no value."""
        return self._store.ttl(namespace, fields, self._reducer, _DEFAULT_POLICY, None)

    def remove(self, namespace: str, fields: Fields, only_if: bytes | int | None = None) -> bool:
        """As delete(), but True only if it removed a value. `only_if` releases a lock safely."""
        if only_if is not None and type(only_if) not in (bytes, int):
            raise TypeError(f"only_if must be bytes or an int, not {only_if!r}")
        return self._store.remove(namespace, fields, self._reducer, _DEFAULT_POLICY, only_if)

    def delete(self, namespace: str, fields: Fields) -> bool:
        """True if the key now has no value, whether or not it had one."""
        return self._store.delete(namespace, fields, self._reducer, _DEFAULT_POLICY, None)

    def invalidate(self, *tags: str) -> bool:
        """Ends all that has one of these tags. True once nothing older can be served."""
        return all([self._store.invalidate(name) for name in tag_names(tags)])

    def clear(self, namespace: str | None = None) -> bool:
        """Ends one namespace, or all. True once nothing older can be served."""
        return self._store.clear(namespace)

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
        if self._upstream == _upstream.FROM_ENVIRONMENT:
            return shared_cache, (self.path, self._max_size)
        ticket = _native.Tap(_upstream.issue)(self._upstream)
        return _cache_with_ticket, (self.path, self._max_size, ticket)

    def __sekali_key__(self) -> str:
        return self.path
