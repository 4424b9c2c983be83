"""SQLite connections that were open before a computation.

One can answer from memory, with rows that its file may never hold. So its files stand for it only
if the lookup can see that it has no transaction open. Any other is the outside world.
"""

import contextlib
import functools
import gc
import os
import sys
from collections.abc import Iterator
from typing import Any

from . import _libraries, _native, _sql_clock
from ._notes import outwards

_CONNECTION_METHODS = "execute executemany executescript backup blobopen serialize".split()
_CURSOR_METHODS = "execute executemany executescript".split()
_UNKNOWN = "used an earlier SQLite connection, which may have a transaction, data or code in memory"


def connection_of(value: Any) -> Any:
    """None unless it is a connection or a cursor."""
    module = sys.modules.get("_sqlite3")
    if module and isinstance(value, module.Cursor):
        return value.connection
    return value if module and isinstance(value, module.Connection) else None


def files_of(connection: Any) -> tuple[bytes, ...] | None:
    """None unless they hold all that it can see."""
    module = sys.modules["_sqlite3"]
    try:
        if connection.in_transaction:
            return None
        rows = module.Cursor(connection).execute("pragma database_list").fetchall()
    except module.Error:  # it is closed, or another thread's
        return None
    files = tuple(os.fsencode(row[2]) for row in rows)
    return files if all(files) else None


def _function_traits(connection: Any) -> list[list[int]]:
    """Their number is not enough: one of the user's can replace one of an extension, such as ICU.
    Texts are left out, since they pass through the connection's text_factory."""
    cursor = sys.modules["_sqlite3"].Cursor(connection)
    return sorted(
        [column for column in row if isinstance(column, int)]
        for kind in ("function", "collation")
        for row in cursor.execute(f"pragma {kind}_list").fetchall()
    )


@functools.cache
def _standard_function_traits() -> list[list[int]]:
    with contextlib.closing(sys.modules["_sqlite3"].connect(":memory:")) as connection:
        return _function_traits(connection)


def has_own_functions(connection: Any) -> bool:
    """Or collations. Their code cannot be reached, so a change to it would go unseen."""
    return _function_traits(connection) != _standard_function_traits()


def of_django() -> Iterator[tuple[str, Any]]:
    """This thread's, by name. Their files are in Django's settings, and so in the key."""
    database = _libraries.imported("django.db")
    if not database or not sys.modules["django.conf"].settings.configured:
        return
    for alias in sys.modules["django.conf"].settings.DATABASES:
        wrapper = getattr(database.connections._connections, alias, None)  # all() would make it
        if connection := wrapper and connection_of(wrapper.connection):
            yield f"Django's database {alias!r}", connection


def note_use(watch: _native.Watch | None, connection: Any) -> None:
    """`connection` is None for one that was made for a result, and is gone."""
    for each in outwards(watch):
        each.notes.uses_sqlite = True
        if connection and id(connection) not in each.notes.known_connections:
            each.outside(_UNKNOWN, False)
            return
        each.notes.used_connections.add(id(connection))
        if each.covers_world:
            return


def close_abandoned(watch: _native.Watch) -> None:
    """`with sqlite3.connect(...)` leaves the connection for the garbage collector to close. Until
    then a reader keeps the empty log that it made, which a later process would not find."""
    paths = watch.paths() if watch.notes.uses_sqlite else ()
    if any(path.endswith(b"-wal") and _native.Tap(_is_empty)(path) for path, _, _ in paths):
        gc.collect()


def _is_empty(path: bytes) -> bool:
    try:
        return os.path.getsize(path) == 0
    except OSError:
        return False


def _on_connect(watches: list[_native.Watch], _: object, __: object, connection: object) -> None:
    for watch in watches:
        for each in outwards(watch):
            each.notes.known_connections.add(id(connection))


def _on_query(watches: list[_native.Watch], asked: Any, args: tuple[Any, ...], _: object) -> None:
    _sql_clock.note(watches, args[:1])
    for watch in watches:
        note_use(watch, connection_of(asked))


def observe(module: Any) -> None:
    _native.observe(module.connect, _on_connect)
    for cls, names in (module.Connection, _CONNECTION_METHODS), (module.Cursor, _CURSOR_METHODS):
        for name in vars(cls).keys() & names:
            _native.observe(vars(cls)[name], _on_query)
