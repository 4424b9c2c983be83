"""Sizes, durations and policies, from the forms that people write to the library's numbers."""

import functools
import math
import numbers
from collections.abc import Iterable
from datetime import timedelta

from . import _native

Tags = str | Iterable[str]
Duration = float | str | timedelta
Policy = tuple[int, int, int, float, bool]  # ttl, stale and wait in ms, verify, and has a ttl

FOREVER = math.inf
DEFAULT_WAIT_SECONDS = 3600


def _milliseconds(option: str, duration: Duration) -> int:
    if isinstance(duration, str):
        parsed = _native.parse_duration(duration)
        if parsed is None:
            raise ValueError(f"{option}={duration!r} is not a duration such as '90s' or '1h30m'")
        return parsed
    seconds = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if isinstance(seconds, bool) or not isinstance(seconds, numbers.Real):
        raise TypeError(f"{option} must be seconds, a timedelta or a str, not {duration!r}")
    if not seconds >= 0:
        raise ValueError(f"{option} must be zero or more, not {duration!r}")
    return math.ceil(min(round(float(seconds) * 1000, 3), _native.FOREVER))


@functools.lru_cache(maxsize=256, typed=True)
def policy(
    ttl: Duration | None = None,
    stale: Duration = 0,
    wait: Duration = DEFAULT_WAIT_SECONDS,
    verify: float = 0,
) -> Policy:
    if not 0 <= verify <= 1:
        raise ValueError(f"verify is a share from 0 to 1, not {verify!r}")
    return (
        _milliseconds("ttl", FOREVER if ttl is None else ttl),
        _milliseconds("stale", stale),
        _milliseconds("wait", wait),
        float(verify),
        ttl is not None,
    )


def tag_names(tags: Tags) -> tuple[bytes, ...]:
    names = list(tags) if isinstance(tags, Iterable) and not isinstance(tags, str) else [tags]
    for name in names:
        if not isinstance(name, str):
            raise TypeError(f"tags are a str or a list of them, not {tags!r}")
    return tuple(str.encode(name, errors="surrogatepass") for name in names)


def size_limit(max_size: int | str | None) -> int:
    """In bytes; 0 leaves the choice to the library."""
    if max_size is None:
        return 0
    size = _native.parse_size(str(max_size))
    if size is None:
        raise ValueError(f"max_size={max_size!r} is not a size such as '512M' or '2G'")
    if not _native.SMALLEST_STORE <= size <= _native.LARGEST_STORE:
        raise ValueError(
            f"max_size={max_size!r} is not from {_native.SMALLEST_STORE >> 20}M "
            f"to {_native.LARGEST_STORE >> 30}G"
        )
    return size
