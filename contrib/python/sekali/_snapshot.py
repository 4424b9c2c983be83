"""The fingerprint of a function or class, with all the project's code and variables behind it.

Definitions refer to each other by name and are described one at a time, so recursion and cycles
need no care. Everything is guarded before it is read: while the guards hold, the digest is right.
"""

import collections
import contextvars
import functools
import hashlib
import importlib.util
import os
import sys
from collections.abc import Callable, Iterator
from types import BuiltinFunctionType, CellType, FunctionType, ModuleType
from typing import Any

from . import _bytecode, _indirect, _libraries, _local_caches, _native, _travel
from ._objects import Parts, Reducer, full_name, is_plumbing

_ABSENT: Any = object()
_IMMUTABLE_TYPE_FLAG = 1 << 8
_REMEMBERED_DEFINITIONS = 256
_MOST_FIELDS = 500
_FIELD_BYTES = 16
_ROOT = "the function"
_CACHE_SUFFIX = " (cache)"

_LIBRARY_VARIABLES = (str, int, float, contextvars.ContextVar)

# Methods that tell nothing of what their object holds.
_BLIND_METHODS = {
    "builtins.list.append",
    "builtins.list.extend",
    "builtins.set.add",
    "collections.deque.append",
    "multiprocessing.queues.Queue.put",
    "multiprocessing.sharedctypes.Synchronized.get_lock",
    "queue.Queue.put",
}

# What Python notes or caches in a class, function or module, apart from its behaviour.
_BOOKKEEPING = {
    *("__annotations__", "__builtins__", "__cached__", "__dataclass_params__", "__dict__"),
    *("__doc__", "__file__", "__firstlineno__", "__loader__", "__module__", "__name__"),
    *("__package__", "__path__", "__qualname__", "__slotnames__", "__spec__"),
    *("__warningregistry__", "__weakref__", "_abc_impl", "_value2member_map_"),
    *("__annotate__", "__annotate_func__", "__annotations_cache__", "__static_attributes__"),
    *("__code__", "__defaults__", "__kwdefaults__", "__type_params__"),
    # pydantic derives these from the fields, and puts addresses in them.
    *("__pydantic_core_schema__", "__pydantic_parent_namespace__", "__pydantic_serializer__"),
    *("__pydantic_setattr_handlers__", "__pydantic_validator__"),
}


def _is_importable(definition: Any, module: str) -> bool:
    return _travel.resolve(module, definition.__qualname__) is definition


class Snapshot:
    """`digest` is the fingerprint, unless `problem` says why there is none. `paths` are the files
    that memoized helpers declare. Names in `ignored` start with that of their module,
    function or class, and the attribute `ignored` reads those that were met."""

    def __init__(self, root: object, package: str | None, ignored: frozenset[str]) -> None:
        self.guards = _native.Guards()
        self.paths: tuple[bytes, ...] = ()
        self.caches: dict[Any, bool] = {}  # as _local_caches.Use takes them
        self.ignored: dict[str, Callable[[], object]] = {}
        self.libraries: set[str] = set()
        self.uses_default_duckdb = False
        self.uses_file_times = False
        self.problem: str | None = None
        self._package = package  # part of the project, even where it is installed
        # Tables by address hold their objects, so that no address is used twice.
        self._names: dict[int, tuple[object, object]] = {}
        self._encoded: dict[tuple[int, frozenset[str]], tuple[bytes, object]] = {}
        self._namesakes: collections.Counter[str] = collections.Counter()
        self._seen: set[tuple[int, frozenset[str]]] = set()
        self._pending: collections.deque[tuple[Any, frozenset[str]]] = collections.deque()
        self._parts: list[tuple[object, str, bytes]] = []
        self._reducer = self._reducer_for(ignored)
        self._subject: object = None
        try:
            self._add(_ROOT, root)
            while self._pending:
                self._describe(*self._pending.popleft())
        except Exception as error:
            self.problem = str(error)
        # Sorted, since a set of definitions is met in any order.
        parts = sorted(_native.encode(part, self._reducer) for part in self._parts)
        self.digest = hashlib.sha256(sys.version.encode() + b"".join(parts)).digest()

    def fields(self, root: str) -> tuple[tuple[bytes, bytes], ...]:
        """The digest in named pieces, so that a miss can say which has changed. The root
        joins the piece of that name."""
        groups: dict[str, list[bytes]] = {"(python)": [sys.version.encode()]}
        for part in sorted(self._parts, key=lambda part: part[1]):
            label = root if part[1] == _ROOT else part[1]
            if label not in groups and len(groups) >= _MOST_FIELDS:
                label = "(other code)"
            groups.setdefault(label, []).append(_native.encode(part, self._reducer))
        return tuple(sorted(
            (
                label.encode(errors="backslashreplace").replace(b"\0", b""),
                hashlib.sha256(b"".join(sorted(group))).digest()[:_FIELD_BYTES],
            )
            for label, group in groups.items()
        ))

    def difference(self, later: "Snapshot") -> str | None:
        """The name of something that has changed, if anything has. A cache may have grown."""
        unchanged = set(later._parts)
        changed = [part[1] for part in self._parts if part not in unchanged]
        if any(name.endswith(_CACHE_SUFFIX) for name in changed):
            return next((name for name in changed if not name.endswith(_CACHE_SUFFIX)), None)
        if later.digest == self.digest and later.problem is None:
            return None
        return next(iter(changed), "the code")

    # ---- References ----

    def _reducer_for(self, ignored: frozenset[str]) -> Reducer:
        refer = functools.partial(self._refer, ignored=ignored)
        return Reducer(refer, ignored, self.guards, self._leave_out)

    def _leave_out(self, name: str, value: object) -> None:
        self.ignored[name] = lambda: value

    def _refer(self, definition: Any, ignored: frozenset[str]) -> Parts:
        """Definitions of one name, such as lambdas or sentinels, are told apart by number."""
        if id(definition) not in self._names:
            name = _name_of(definition)
            self._namesakes[name] += 1
            self._names[id(definition)] = (name, self._namesakes[name]), definition
        if (id(definition), ignored) not in self._seen:
            self._seen.add((id(definition), ignored))
            self._pending.append((definition, ignored))
        return self._names[id(definition)][0], None, ()

    def _add(self, label: str, value: object, field: str | None = None) -> None:
        """`field` is the piece of the key that it joins, if it needs none of its own."""
        if is_plumbing(value):
            if type(value).__module__ == "sekali._cache":
                self.libraries.add("sekali")  # its values may be any library's
            value = "plumbing"
        slot = id(value), self._reducer.ignored
        try:
            if slot not in self._encoded:
                self._encoded[slot] = _native.encode(value, self._reducer, self.guards), value
        except Exception as error:
            raise TypeError(
                f"{label!r}: {error}; name it in ignore= if it does not affect the result"
            ) from None
        self._parts.append(((self._subject, label), field or label, self._encoded[slot][0]))

    def _add_variable(self, owner: str, name: str, value: object, uses: tuple[str, ...]) -> None:
        """Follows `uses`, a chain of attributes, through the project's modules."""
        if self._is_ignored(owner, name):
            self._leave_out(f"{owner}.{name}", value)
            return
        if uses and f"{full_name(type(value))}.{uses[0]}" in _BLIND_METHODS:
            return
        if uses and isinstance(value, ModuleType) and not self._is_library(vars(value)):
            inner = self.guards.item(vars(value), uses[0], _ABSENT)
            if inner is not _ABSENT:
                self._add(f"{owner}.{name}", value.__name__)
                self._add_variable(_libraries.short_name(value.__name__), uses[0], inner, uses[1:])
                return
        elif uses and isinstance(value, ModuleType):
            self._add_library_variable(value, uses[0])
        if name == "__name__" and isinstance(value, str):
            value = _libraries.module_name(value)
        self._add(f"{owner}.{name}", value, "(python)" if _is_standard(value) else None)

    def _add_library_variable(self, library: ModuleType, name: str) -> None:
        """The project may have set it, or patched it with a function of its own."""
        value = self.guards.item(vars(library), name, None)
        is_patch = isinstance(value, FunctionType) and not self._is_library(value.__globals__)
        if (is_patch or isinstance(value, _LIBRARY_VARIABLES)) and name not in _BOOKKEEPING:
            self._add_variable(library.__name__, name, value, ())

    def _add_members(self, owner: str, members: dict[str, Any]) -> None:
        for name, value in tuple(members.items()):
            if name not in _BOOKKEEPING:
                self._add_variable(owner, name, value, ())

    def _is_ignored(self, owner: str, name: str) -> bool:
        return f"{owner}.{name}" in self._reducer.ignored

    def _is_library(self, variables: dict[str, Any]) -> bool:
        return self._is_library_named(str(variables.get("__name__")), variables)

    def _is_library_named(self, name: str, variables: dict[str, Any] | None = None) -> bool:
        is_ours = _libraries.package_of(name) in (self._package, "__main__")
        is_compiled = str((variables or {}).get("__file__")).endswith(".so")
        return is_compiled or (not is_ours and _libraries.is_library(name, variables))

    def _add_library(self, module: str) -> None:
        package = getattr(sys.modules.get(_libraries.package_of(module)), "__dict__", {})
        version = self.guards.item(package, "__version__", None)
        self._add_release(module, str(version))

    def _add_release(self, module: str, version: str | None = None) -> None:
        package = _libraries.package_of(module)
        self.libraries.add(package)
        field = "(python)" if package in sys.stdlib_module_names else f"{package} (library)"
        self._add(module, (_libraries.release(module), version), field)

    # ---- Definitions ----

    def _describe(self, definition: Any, ignored: frozenset[str]) -> None:
        self._subject = self._names[id(definition)][0]
        if ignored is not self._reducer.ignored:
            self._reducer = self._reducer_for(ignored)
        if isinstance(definition, _native.Memoized):
            self._describe_memoized(definition)
        elif isinstance(definition, FunctionType):
            self._describe_function(definition)
        elif isinstance(definition, type):
            self._describe_class(definition)
        elif isinstance(definition, ModuleType):
            self._describe_module(vars(definition))
        elif isinstance(definition, functools._lru_cache_wrapper):
            self._describe_cache(definition)

    def _describe_cache(self, cache: Any) -> None:
        label = f"{getattr(cache, '__name__', 'cache')}()"
        self._add(label, cache.__wrapped__)
        if not self._is_library_named(str(cache.__module__)) and not _local_caches.is_pure(cache):
            self.caches[cache] = False
            state = _local_caches.state(cache)
            self.guards.require(lambda: _local_caches.state(cache) == state)
            try:
                self._add(label + _CACHE_SUFFIX, _local_caches.unexplained_contents(cache))
            except TypeError:
                self.caches[cache] = True

    def _describe_memoized(self, memoized: "_native.Memoized[Any, Any]") -> None:
        """Its caller's result depends on all that its own does."""
        recipe = memoized._recipe
        self.paths += recipe.options.files
        self._reducer = self._reducer_for(self._reducer.ignored | recipe.ignored)
        env = _environment(recipe.options.env)
        if env:
            self.guards.require(lambda: _environment(recipe.options.env) == env)
        files = tuple(bytes(path) for path in recipe.options.files)
        options = recipe.options.version, recipe.options.find_files, recipe.options.ignore_files
        self._add(f"{memoized.__name__}()", (recipe.function, options, files, env))
        self.guards.watch(vars(memoized))
        self._add_members(memoized.__name__, vars(memoized))

    def _describe_module(self, variables: dict[str, Any]) -> None:
        if self._is_library(variables):
            self._add_library(variables["__name__"])
        else:
            self.guards.watch(variables)
            self._add_members(_owner_of(variables), variables)

    def _describe_class(self, cls: type) -> None:
        module = str(cls.__module__)
        variables = getattr(sys.modules.get(module), "__dict__", None)
        if cls.__flags__ & _IMMUTABLE_TYPE_FLAG or (
            self._is_library_named(module, variables) and _is_importable(cls, module)
        ):
            self._add_library(module)
            return
        self.guards.watch(cls)
        self.guards.attribute(cls, "__bases__")
        self._add(f"class {cls.__name__}", (type(cls), cls.__bases__))
        self._add_annotations(f"class {cls.__name__}", cls, variables or {})
        members = dict(vars(cls))
        if "__pydantic_validator__" in members:
            members.pop("__signature__", None)
        self._add_members(cls.__name__, members)

    def _describe_function(self, function: FunctionType) -> None:
        module = str(function.__globals__.get("__name__"))
        is_library = self._is_library(function.__globals__)
        if is_library:
            self._add_library(module)
            if _is_importable(function, module) and not hasattr(function, "register"):
                return
        self.guards.watch(function)
        self.guards.watch(vars(function))
        name = function.__name__
        label = f"{_libraries.package_of(module)} (library)" if is_library else f"{name}()"
        self._add(label, function.__code__)
        if is_library and hasattr(function, "registry"):
            # The rest of a functools.singledispatch function is its cache.
            self._add(label, function.registry)
            return
        for parameter, default in _defaults(function):
            self._add_variable(name, parameter, default, ())
        self._add_members(name, vars(function))
        for read in _bytecode.reads(function.__code__):
            if read.source == "cell":
                self._add_cell(function, read)
            elif read.source == "global" and not is_library:
                self._add_global(function, read)
            elif not is_library:
                self._add_import(function, read)
        if not is_library:
            self._add_annotations(label, function, function.__globals__)
            self._add_indirect(function)

    def _add_annotations(self, label: str, definition: Any, variables: dict[str, Any]) -> None:
        found = _indirect.annotations(definition)
        if isinstance(definition, FunctionType) and sys.version_info < (3, 14) and found:
            self.guards.watch(definition.__annotations__)
        self._add(label, tuple(found.items()))
        for name in _indirect.quoted_names(found):
            value = self.guards.item(variables, name, None)
            if isinstance(value, type) or type(value).__module__ in ("typing", "types"):
                self._add_variable(_owner_of(variables), name, value, ())

    def _add_indirect(self, function: FunctionType) -> None:
        self.uses_default_duckdb |= _indirect.uses_default_duckdb(function)
        self.uses_file_times |= _indirect.uses_file_times(function.__code__)
        queried = _indirect.queried_globals(function)
        if queried is not None:
            self.guards.watch(function.__globals__)
            for name in queried:
                self._add_global(function, _bytecode.Read("global", name, ()))
        for cls, name, member in _indirect.table_extensions(function.__code__):
            if not self._is_library_named(str(member.__module__)):
                self.guards.watch(cls)
                self._add(f"{cls.__name__}.{name}", member)
        for label, read in _indirect.process_state(function.__code__):
            value = read()
            self.guards.require(functools.partial(_gives, read, value))
            self._add(label, value)

    # ---- What a function reads ----

    def _add_cell(self, function: FunctionType, read: _bytecode.Read) -> None:
        cell = (function.__closure__ or ())[function.__code__.co_freevars.index(read.name)]
        if self._is_ignored(function.__name__, read.name):
            self.ignored[f"{function.__name__}.{read.name}"] = lambda: _contents(cell)
            return
        self.guards.watch(cell)
        if (value := _contents(cell)) is not _ABSENT:
            self._add_variable(function.__name__, read.name, value, read.attributes)

    def _add_global(self, function: FunctionType, read: _bytecode.Read) -> None:
        owner = _owner_of(function.__globals__)
        if self._is_ignored(owner, read.name):
            self.ignored[f"{owner}.{read.name}"] = lambda: function.__globals__.get(read.name)
            return
        value = self.guards.item(function.__globals__, read.name, _ABSENT)
        if value is _ABSENT:
            value = self.guards.item(getattr(function, "__builtins__"), read.name, _ABSENT)
        if value is globals or value is eval or value is exec:
            self._describe_module(function.__globals__)
        elif value is not _ABSENT:
            self._add_variable(owner, read.name, value, read.attributes)

    def _add_import(self, function: FunctionType, read: _bytecode.Read) -> None:
        """Imports the project's modules, to see into them, but never a library."""
        try:
            name = importlib.util.resolve_name(read.name, function.__globals__.get("__package__"))
            if self._is_library_named(name):
                self._add_release(name)
                return
            module = __import__(name, fromlist=read.attributes)
        except (Exception, SystemExit) as error:
            # The function may catch the same error, or never reach the import.
            self._add(f"import {read.name}", repr(type(error)))
            self.guards.item(sys.modules, read.name, None)
            return
        self.guards.item(sys.modules, name, None)
        self._add_variable("import", name, module, read.attributes)


def _contents(cell: CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return _ABSENT


def _gives(read: Callable[[], object], value: object) -> bool:
    return read() == value


def _owner_of(variables: dict[str, Any]) -> str:
    return _libraries.short_name(str(variables.get("__name__")), variables)


def _is_standard(value: object) -> bool:
    """A built-in or a module of Python's own, which is too dull for a field."""
    if isinstance(value, ModuleType):
        return value.__name__ in sys.stdlib_module_names
    return isinstance(value, (type, BuiltinFunctionType)) and value.__module__ == "builtins"


def _name_of(definition: Any) -> str:
    if isinstance(definition, ModuleType):
        return _libraries.module_name(definition.__name__)
    module = _libraries.module_name(str(getattr(definition, "__module__", "")))
    return f"{module}:{getattr(definition, '__qualname__', '')}".removesuffix(_travel.SUFFIX)


def _environment(names: tuple[str, ...]) -> tuple[object, ...]:
    return tuple((name, os.environ.get(name)) for name in names)


def _defaults(function: FunctionType) -> Iterator[tuple[str, object]]:
    positional = function.__code__.co_varnames[:function.__code__.co_argcount]
    yield from zip(reversed(positional), reversed(function.__defaults__ or ()))
    yield from (function.__kwdefaults__ or {}).items()


def take_snapshot(root: object, package: str | None, ignored: frozenset[str]) -> Snapshot:
    """An import on the way can change what has been read already, but does so only once."""
    snapshot = Snapshot(root, package, ignored)
    return snapshot if snapshot.guards.hold() else Snapshot(root, package, ignored)


def argument_reducer(ignored: frozenset[str], package: str | None = None) -> Reducer:
    """For arguments, which are fingerprinted afresh, but for the code that they bring along."""
    snapshots: dict[int, Snapshot] = {}

    def define(definition: Any) -> Parts:
        snapshot = snapshots.get(id(definition))
        if snapshot is None or not snapshot.guards.hold():
            if type(definition) is object:
                raise TypeError("a bare object() has nothing to tell it from another")
            snapshot = take_snapshot(definition, package, ignored)
            if len(snapshots) >= _REMEMBERED_DEFINITIONS:
                snapshots.clear()
            # A snapshot keeps its definition alive, so the address stays its own. A closure is
            # rarely seen twice, and can hold much.
            if not (isinstance(definition, FunctionType) and definition.__closure__):
                snapshots[id(definition)] = snapshot
        if snapshot.problem:
            raise TypeError(snapshot.problem)
        reducer.uses_file_times |= snapshot.uses_file_times
        return snapshot.digest, None, snapshot.paths

    reducer = Reducer(define, ignored)
    return reducer
