"""Queries that ask for the time, which a database in the process reads where no hook sees it."""

import re
from collections.abc import Iterable

from . import _native

_CLOCK = re.compile(
    r"""'now' | \b(current_(date|time|timestamp|localtime|localtimestamp) | localtimestamp)\b
    | \b(now | today | date | time | datetime | julianday | unixepoch | transaction_timestamp
        | get_current_time | get_current_timestamp) \s* \( \s* \)""",
    re.IGNORECASE | re.VERBOSE,
)


def note(watches: list[_native.Watch], arguments: Iterable[object]) -> None:
    if any(isinstance(item, str) and _CLOCK.search(item) for item in arguments):
        for watch in watches:
            watch.outside("read the time of day in a query", False)
