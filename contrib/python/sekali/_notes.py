"""What the taps have seen of one computation, beyond its list of found inputs."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from . import _native


@dataclass
class Notes:
    variables: dict[bytes, bytes | None] = field(default_factory=dict)  # of the environment
    lists_environment: bool = False
    context_names: set[str] = field(default_factory=set)  # of the context variables that it read
    uses_sqlite: bool = False
    # By address, since a reference would keep a connection and its locks.
    known_connections: set[int] = field(default_factory=set)
    used_connections: set[int] = field(default_factory=set)


def outwards(watch: _native.Watch | None) -> Iterator[_native.Watch]:
    """A computation and those that it is part of."""
    while watch:
        yield watch
        watch = watch.enclosing
