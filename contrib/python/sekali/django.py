"""A cache back end for Django. LOCATION is the store.

    CACHES = {"default": {"BACKEND": "sekali.django.SekaliCache", "LOCATION": "web"}}

OPTIONS may give max_size, namespace, upstream and upstream_secret.
"""

from typing import Any

from django.core.cache.backends.base import DEFAULT_TIMEOUT, BaseCache

from . import _upstream
from ._cache import shared_cache
from ._policy import FOREVER, policy

_WAIT_SECONDS = 30


class SekaliCache(BaseCache):  # type: ignore[misc]
    def __init__(self, location: str, params: dict[str, Any]) -> None:
        super().__init__(params)
        options = params.get("OPTIONS") or {}
        upstream = _upstream.parse(options.get("upstream"), options.get("upstream_secret"))
        # Django makes a back end for each thread and task.
        self.sekali = shared_cache(location or None, options.get("max_size"), upstream)
        default_name = f"django:{self.key_prefix}" if self.key_prefix else "django"
        self.namespace: str = options.get("namespace", default_name)

    def _ttl(self, timeout: Any) -> float:
        """None is for ever, and zero or less has expired already."""
        seconds = self.default_timeout if timeout is DEFAULT_TIMEOUT else timeout
        return FOREVER if seconds is None else max(float(seconds), 0)

    def get(self, key: Any, default: Any = None, version: int | None = None) -> Any:
        return self.sekali.get(self.namespace, self.make_key(key, version), default, ttl=FOREVER)

    def get_many(self, keys: Any, version: int | None = None) -> dict[Any, Any]:
        made = {key: self.make_key(key, version) for key in keys}
        return self.sekali.get_many(self.namespace, made, ttl=FOREVER)

    def has_key(self, key: Any, version: int | None = None) -> bool:
        missing = object()
        return self.get(key, missing, version) is not missing

    def get_or_set(
        self, key: Any, default: Any, timeout: Any = DEFAULT_TIMEOUT, version: int | None = None
    ) -> Any:
        """One process computes for all. As in Django, `timeout` does not age a stored value."""
        cache, made = self.sekali, self.make_key(key, version)
        request = cache._store.prepare(self.namespace, made, cache._reducer, policy(FOREVER), None)
        if hit := request.try_now():  # a miss of get() would be counted a second time
            return hit[0]
        compute = default if callable(default) else lambda: default
        ttl = self._ttl(timeout)
        return cache.fetch(self.namespace, made, compute, ttl=ttl, wait=_WAIT_SECONDS)

    def set(
        self, key: Any, value: Any, timeout: Any = DEFAULT_TIMEOUT, version: int | None = None
    ) -> bool:
        made = self.make_key(key, version)
        return self.sekali.put(self.namespace, made, value, ttl=self._ttl(timeout))

    def set_many(
        self, data: dict[Any, Any], timeout: Any = DEFAULT_TIMEOUT, version: int | None = None
    ) -> list[Any]:
        return [key for key, value in data.items() if not self.set(key, value, timeout, version)]

    def add(
        self, key: Any, value: Any, timeout: Any = DEFAULT_TIMEOUT, version: int | None = None
    ) -> bool:
        made = self.make_key(key, version)
        return self.sekali.add(self.namespace, made, value, ttl=self._ttl(timeout))

    def touch(self, key: Any, timeout: Any = DEFAULT_TIMEOUT, version: int | None = None) -> bool:
        made = self.make_key(key, version)
        return self.sekali.touch(self.namespace, made, ttl=self._ttl(timeout))

    def incr(self, key: Any, delta: int = 1, version: int | None = None) -> int:
        made = self.make_key(key, version)
        number = self.sekali.increment(self.namespace, made, delta, create=False)
        if number is None:
            raise ValueError(f"Key {key!r} not found, or it could not be incremented")
        return number

    async def aincr(self, key: Any, delta: int = 1, version: int | None = None) -> int:
        """Django's own would get and then set, which loses counts."""
        return self.incr(key, delta, version)

    def delete(self, key: Any, version: int | None = None) -> bool:
        return self.sekali.remove(self.namespace, self.make_key(key, version))

    def clear(self) -> bool:
        return self.sekali.clear(self.namespace)
