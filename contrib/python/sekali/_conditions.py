"""What a result needs beyond its key and its found inputs. It is stored with the value, and a value
whose conditions do not hold is a miss.

Only the computation shows whether these matter:
- the names in the environment, if it listed them;
- the context variables that it read;
- what `ignore=` names, if it wrote files, since that may have said where;
- the state of the SQLite connections that it can reach, if it used SQLite.
"""

import contextvars
import datetime
import hashlib
import itertools
import marshal
import os
import types
import uuid
from collections.abc import Iterable, Iterator
from typing import Any

from . import _libraries, _native, _sqlite
from ._notes import outwards
from ._objects import full_name, is_plumbing, own_attributes

_DEEPEST_LEAF = 4
_MOST_ITEMS = 100  # of one container
_MOST_LEAVES = 2000  # of one value
_LONGEST_NAME = 4096
_NAMING_TYPES = (str, bytes, int, os.PathLike, datetime.date, uuid.UUID)
_PLAIN_HOLDERS = {"argparse.Namespace", "types.SimpleNamespace"}
_OPEN_DATABASES = {"duckdb": "DuckDB", "_duckdb": "DuckDB", "h5py": "HDF5"}

_Facts = dict[str, bytes]


class Unknown(Exception):
    """A condition that has no fingerprint. The text is for the user."""


def _digest(value: object) -> bytes:
    """What is ignored may be a password, so it is never stored itself."""
    return hashlib.sha256(ascii(value).encode()).digest()[:16]


def _is_proxy(value: object) -> bool:
    """Even isinstance() would make a lazy object load."""
    return any("__class__" in vars(base) for base in type(value).__mro__[:-1])


def _members(value: Any) -> Iterable[tuple[object, object]] | None:
    if isinstance(value, dict):
        return dict.items(value)
    if isinstance(value, (list, tuple)):
        return enumerate(value)
    if isinstance(value, (type, types.FunctionType, types.ModuleType)) or is_plumbing(value):
        return None
    cls = type(value)
    try:
        attributes = own_attributes(value)
    except AttributeError:  # a compiled type may hide its dict
        return None
    if full_name(cls) in _PLAIN_HOLDERS or not _libraries.is_library(str(cls.__module__)):
        return attributes.items()
    return [("name", attributes["name"])] if "name" in attributes else None  # a temporary file's


def _leaves(label: str, value: object, depth: int = 0) -> Iterator[tuple[str, object]]:
    if _is_proxy(value):
        return
    is_leaf = isinstance(value, _NAMING_TYPES) or _sqlite.connection_of(value)
    members = None if is_leaf or depth == _DEEPEST_LEAF else _members(value)
    if members is None:
        yield label, value
        return
    first = tuple(itertools.islice(members, _MOST_ITEMS))
    yield label, len(first)
    for position, (name, item) in enumerate(first):
        part = name if isinstance(name, str) else position
        yield from _leaves(f"{label}.{part}", item, depth + 1)


def _ignored(request: _native.Request) -> dict[str, object]:
    """The parts of all the arguments and variables that are left out of the key."""
    if not request.plan:
        return {}
    values = {label: read() for label, read in request.plan.snapshot.ignored.items()}
    values.update(request.ignored_keywords or ())
    attributes = [name.rpartition(".") for name in request.memoized._recipe.ignored]
    for name, value in request.arguments().items() if attributes else ():
        if name in request.plan.ignored:
            values[name] = value
        for owner, _, attribute in attributes:
            if any(base.__name__ == owner for base in type(value).__mro__):
                values[f"{name}.{attribute}"] = own_attributes(value).get(attribute)
    return dict(
        leaf for item in values.items() for leaf in itertools.islice(_leaves(*item), _MOST_LEAVES)
    )


def _places(ignored: dict[str, object]) -> _Facts:
    return {
        label: _digest(os.fspath(value) if isinstance(value, os.PathLike) else value)
        for label, value in ignored.items()
        if isinstance(value, _NAMING_TYPES) and not isinstance(value, bool)
        if not isinstance(value, (str, bytes)) or len(value) <= _LONGEST_NAME
    }


def _context(
    request: _native.Request, context: contextvars.Context, names: Iterable[str]
) -> _Facts:
    """Another process knows a context variable only by its name."""
    facts = {}
    for name in names:
        values = [value for variable, value in context.items() if variable.name == name]
        try:
            encoded = sorted(_native.encode(value, request.plan.reducer) for value in values)
        except Exception as error:
            raise Unknown(
                f"it read the context variable {name!r}: {error}; name 'context.{name}' in ignore= "
                "if it does not affect the result"
            ) from None
        facts[name] = _digest(encoded)
    return facts


def _factories(request: _native.Request, value: Any) -> bytes | None:
    """What a connection or cursor makes its rows with. None if that cannot all be known."""
    connection = _sqlite.connection_of(value)
    factories = value.row_factory, connection.row_factory, connection.text_factory
    try:
        if _sqlite.has_own_functions(connection):
            return None
        return _native.encode(factories, request.plan.reducer)
    except Exception:  # it is closed, or a factory has no fingerprint
        return None


class _Connections:
    """The SQLite connections that a call can be seen to reach."""

    def __init__(self, request: _native.Request, ignored: dict[str, object]) -> None:
        found = {label: _sqlite.connection_of(value) for label, value in ignored.items()}
        of_django = dict(_sqlite.of_django())
        self.by_label = {label: item for label, item in found.items() if item} | of_django
        self.files = {label: _sqlite.files_of(item) for label, item in self.by_label.items()}
        factories = {label: _factories(request, ignored[label]) for label in found if found[label]}
        self.files.update({label: None for label in factories if factories[label] is None})
        # Django connects late, so a connection with no transaction must read as none at all.
        self.facts = {
            label: _digest((files, factories.get(label)))
            for label, files in self.files.items()
            if label not in of_django or not files
        }


class Start:
    """How things stood when a memoized function began."""

    def __init__(self, request: _native.Request, watch: _native.Watch) -> None:
        self._request, self._watch = request, watch
        self._context = contextvars.copy_context()
        ignored = _ignored(request)
        self._places = _places(ignored)
        self._ignored_context = {
            value.name for value in ignored.values() if isinstance(value, contextvars.ContextVar)
        }
        connections = _Connections(request, ignored)
        self._sqlite = connections.facts
        self._databases = {
            label: (id(connections.by_label[label]), files)
            for label, files in connections.files.items()
            if files
        }
        watch.notes.known_connections.update(address for address, _ in self._databases.values())
        for label, value in ignored.items():
            if kind := _OPEN_DATABASES.get(_libraries.package_of(type(value).__module__)):
                watch.outside(f"can read what {kind} holds in memory for {label!a}", False)

    def conditions(self, writes: bool) -> bytes:
        request, notes = self._request, self._watch.notes
        needs: dict[str, Any] = {}
        if notes.lists_environment:
            needs["environment"] = _digest(sorted(os.environ))
        names = notes.context_names - self._ignored_context
        if names := {name for name in names if f"context.{name}" not in request.plan.ignored}:
            needs["context"] = _context(request, self._context, sorted(names))
        if writes and self._places:
            # What the function itself changes is a counter or a log.
            unchanged = self._places.items() & _places(_ignored(request)).items()
            needs["places"] = dict(sorted(unchanged))
        if notes.uses_sqlite:
            needs["sqlite"] = self._sqlite, self._used_databases()
        return marshal.dumps(needs, 2) if needs else b""

    def _used_databases(self) -> list[str]:
        """A connection that had its locks already has answered from memory."""
        used = self._watch.notes.used_connections
        labels = [label for label, (address, _) in self._databases.items() if address in used]
        seen = {path for path, _, _ in self._watch.paths()}
        for label in labels:
            if seen.isdisjoint(map(os.path.realpath, self._databases[label][1])):
                self._watch.outside(f"used what SQLite holds in memory for {label!a}", False)
        return labels


def _require(request: _native.Request, kind: str, stored: _Facts, now: _Facts) -> None:
    for name in sorted(stored.keys() | now.keys()):
        if stored.get(name) != now.get(name):
            request.refusal = kind.format(name) + " changed"
            raise ValueError(request.refusal)


def check(request: _native.Request, conditions: memoryview) -> None:
    """Raises unless they hold. Otherwise they become those of the computations around the call."""
    needs = marshal.loads(conditions)
    ignored = _ignored(request) if "places" in needs or "sqlite" in needs else {}
    if "environment" in needs:
        stored, now = needs["environment"], _digest(sorted(os.environ))
        _require(request, "the names in the environment", {"": stored}, {"": now})
    if context := needs.get("context", {}):
        current = _context(request, contextvars.copy_context(), context)
        _require(request, "the context variable {!r}", context, current)
    if stored := needs.get("places"):
        places = {label: digest for label, digest in _places(ignored).items() if label in stored}
        _require(request, "{!r}, which may name a file that it writes,", stored, places)
    if "sqlite" in needs:
        stored, used = needs["sqlite"]
        connections = _Connections(request, ignored)
        _require(request, "the transaction, file or setup of {}", stored, connections.facts)
        for connection in None, *map(connections.by_label.get, used):
            _sqlite.note_use(request.user, connection)
    for watch in outwards(request.user):
        watch.notes.lists_environment |= "environment" in needs
        watch.notes.context_names.update(context)
