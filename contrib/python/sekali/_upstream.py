"""An upstream's address and secret, and how they reach a pool's workers without being pickled.

A pickle may end up in a file or a stored value, so it carries only a ticket. That names a file in
the sender's memory, which a process of the same user can read while the sender lives.
"""

import json
import os
from typing import NamedTuple

from . import _native

_NAME_PREFIX = "sekali-upstream-"


class Upstream(NamedTuple):
    """None leaves a setting to the environment."""

    address: str | None
    secret: str | None

    def __repr__(self) -> str:
        return "Upstream(...)"


class Ticket(NamedTuple):
    path: str
    name: str


FROM_ENVIRONMENT = Upstream(None, None)
UNKNOWN = Upstream("unknown", "")  # wrong settings, with which nothing is cached

_tickets: dict[Upstream, Ticket] = {}
_by_store: dict[str, Upstream] = {}


def parse(address: object, secret: object) -> Upstream:
    """Its errors must not show either."""
    for option, value in ("upstream", address), ("upstream_secret", secret):
        if value is not None and not isinstance(value, str):
            raise TypeError(f"{option} must be a str, not {type(value).__name__}")
        if value and any(letter == "\0" or "\ud800" <= letter <= "\udfff" for letter in value):
            raise ValueError(f"{option} must be valid text with no NUL character")
    return Upstream(address, secret)  # type: ignore[arg-type]


def remember(store: str, upstream: Upstream) -> None:
    if upstream not in (FROM_ENVIRONMENT, UNKNOWN):
        _by_store[store] = upstream


def issue(upstream: Upstream) -> Ticket:
    ticket = _tickets.get(upstream)
    if not ticket or not ticket.path.startswith(f"/proc/{os.getpid()}/"):
        name = _NAME_PREFIX + os.urandom(16).hex()
        file = _native.memory_file(name)
        os.fchmod(file, 0o600)
        os.write(file, json.dumps(upstream).encode())
        ticket = _tickets[upstream] = Ticket(f"/proc/{os.getpid()}/fd/{file}", name)
    return ticket


def redeem(ticket: Ticket, store: str) -> Upstream:
    """Once the sender is gone, this process's own settings for the store take their place."""
    for upstream, issued in _tickets.copy().items():
        if issued == ticket:
            return upstream
    try:
        if ticket.name in os.readlink(ticket.path):
            with open(ticket.path, "rb") as file:
                return Upstream(*json.load(file))
    except OSError:
        pass
    return _by_store.get(store, UNKNOWN)
