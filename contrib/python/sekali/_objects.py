"""Takes apart, for the encoder, the values that are not plain built-ins.

An object stands for its type and its whole state. Where that state is out of reach, the reducer
raises and the call is not cached: no object is ever keyed by its address or its repr.
"""

import contextlib
import contextvars
import copyreg
import dataclasses
import enum
import functools
import io
import os
import stat
import sys
import threading
import types
import typing
import weakref
from collections.abc import Callable, Iterable
from pathlib import PurePath
from pickle import PickleBuffer
from typing import Any

from . import _arrays, _bytecode, _libraries, _native, _scans

# What is fixed, the state (whose strings may name files), and the paths that the object stands for.
Parts = tuple[object, object, tuple[bytes, ...]]
Rule = Callable[["Reducer", Any], Parts]

_POINTER_BYTES = tuple.__itemsize__
_FIRST_OWN_DESCRIPTOR = 3
_STREAMS = (io.TextIOWrapper, io.BufferedWriter, io.FileIO)
_PICKLE_PROTOCOL = 4
_REMEMBERED_CLASSES = 1024
_TYPING_MODULES = ("typing", "typing_extensions", "annotationlib")
_ANNOTATION_PARTS = ("__value__", "__supertype__", "__bound__", "__constraints__")
_T = typing.TypeVar("_T")

# A function may use these, but they hold nothing that its result is made from.
_PLUMBING = {
    "_thread.lock",
    "_thread.RLock",
    "concurrent.futures._base.Executor",
    "logging.Filterer",
    "logging.LoggerAdapter",
    "loguru._logger.Logger",
    "multiprocessing.pool.Pool",
    "multiprocessing.synchronize.Condition",
    "multiprocessing.synchronize.Event",
    "multiprocessing.synchronize.SemLock",
    "os._Environ",
    "sekali._cache.Cache",
    "threading.Barrier",
    "threading.Condition",
    "threading.Event",
    "threading.Semaphore",
}
_IMMUTABLE = {
    "builtins.NotImplementedType",
    "builtins.complex",
    "builtins.ellipsis",
    "builtins.method-wrapper",
    "builtins.method_descriptor",
    "builtins.range",
    "builtins.wrapper_descriptor",
    "collections._tuplegetter",
    "datetime.date",
    "datetime.datetime",
    "datetime.time",
    "datetime.timedelta",
    "datetime.timezone",
    "decimal.Decimal",
    "fractions.Fraction",
    "re.Pattern",
    "uuid.UUID",
    "zoneinfo.ZoneInfo",
}


def _per_class(function: Callable[[type], _T]) -> Callable[[type], _T]:
    return functools.lru_cache(maxsize=_REMEMBERED_CLASSES)(function)


def full_name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"


@_per_class
def _ancestry(cls: type) -> frozenset[str]:
    return frozenset(full_name(base) for base in cls.__mro__)


@_per_class
def _is_library_class(cls: type) -> bool:
    return _libraries.is_library(str(cls.__module__))


def _is_output_file(stream: Any) -> bool:
    try:
        descriptor = stream.fileno()
        is_file = stat.S_ISREG(os.fstat(descriptor).st_mode)
        return is_file and descriptor >= _FIRST_OWN_DESCRIPTOR and stream.writable()
    except (OSError, ValueError):  # it has no descriptor, or is closed
        return False


def is_plumbing(value: object) -> bool:
    """A lock, logger, pool, or output stream that is not a file of the program's own."""
    if value is sys.stdout or value is sys.stderr:
        return value is not None
    if isinstance(value, _STREAMS):
        return not value.closed and not value.readable() and not _is_output_file(value)
    return not _PLUMBING.isdisjoint(_ancestry(type(value)))


class Reducer:
    """`define` stands in for functions, classes and modules. With `guards`, what is read is
    guarded, so that the fingerprint can be kept. `left_out` is told of ignored attributes."""

    def __init__(
        self,
        define: Callable[[Any], Parts],
        ignored: frozenset[str],
        guards: _native.Guards | None = None,
        left_out: Callable[[str, object], None] = lambda name, value: None,
    ) -> None:
        self.define = define
        self.ignored = ignored
        self.guards = guards
        self.left_out = left_out
        self.uses_file_times = False  # whether the code of any argument so far has done so

    def __call__(self, value: Any) -> Parts:
        rule, guards_itself = _rule_for(type(value))
        if guards_itself or self.guards is None:
            return rule(self, value)
        # Its changes cannot be seen from outside, so each check fingerprints it again.
        unguarded = Reducer(self.define, self.ignored)
        encoded = _native.encode(value, unguarded)
        self.guards.require(lambda: _native.encode(value, unguarded) == encoded)
        return encoded, None, ()

    def kept(self, cls: type, attributes: Iterable[tuple[str, object]]) -> dict[str, object]:
        """The attributes that are neither plumbing nor ignored."""
        kept = {name: value for name, value in attributes if not is_plumbing(value)}
        if self.ignored:
            for name in tuple(kept):
                if any(f"{base.__name__}.{name}" in self.ignored for base in cls.__mro__):
                    self.left_out(f"{cls.__name__}.{name}", kept.pop(name))
        return kept


# ---- Instances ----


@_per_class
def _slots(cls: type) -> tuple[Any, ...]:
    return tuple(
        member
        for base in cls.__mro__
        if "__slots__" in vars(base)
        for member in vars(base).values()
        if isinstance(member, types.MemberDescriptorType)
    )


def _has_only_attributes(cls: type) -> bool:
    """Whether its instances have no room for state that only C code can see."""
    pointers = len(_slots(cls)) + (cls.__dictoffset__ > 0) + (cls.__weakrefoffset__ > 0)
    size = object.__basicsize__ + pointers * _POINTER_BYTES
    return cls.__basicsize__ == size and cls.__itemsize__ == 0


def own_attributes(value: Any) -> dict[str, Any]:
    """From its dict and its slots, without running any of its code."""
    cls = type(value)
    found = dict(object.__getattribute__(value, "__dict__")) if cls.__dictoffset__ else {}
    for slot in _slots(cls):
        with contextlib.suppress(AttributeError):
            found[slot.__name__] = slot.__get__(value)
    return found


def _attributes(reducer: Reducer, value: Any) -> dict[str, object]:
    cls, guards = type(value), reducer.guards
    if guards:
        if cls.__dictoffset__:
            guards.attribute(value, "__dict__")
            guards.watch(object.__getattribute__(value, "__dict__"))
        for name in "__class__", *(slot.__name__ for slot in _slots(cls)):
            guards.attribute(value, name)
    return reducer.kept(cls, own_attributes(value).items())


def _instance(reducer: Reducer, value: Any) -> Parts:
    attributes = _attributes(reducer, value)
    return (type(value), tuple(attributes)), tuple(attributes.values()), ()


def _pickled(reducer: Reducer, value: Any) -> Parts:
    cls = type(value)
    special = copyreg.dispatch_table.get(cls)
    recipe = special(value) if special else value.__reduce_ex__(_PICKLE_PROTOCOL)
    if isinstance(recipe, str):
        return (cls, recipe, getattr(value, "__wrapped__", None)), None, ()
    build, arguments, state, items, pairs = (*recipe, None, None, None)[:5]
    if isinstance(state, dict):
        state = reducer.kept(cls, state.items())
    # The pickles of some types, such as ndarray and defaultdict, forget a subclass's attributes.
    own = None if _is_library_class(cls) else _attributes(reducer, value)
    return (cls, build), (arguments, state, tuple(items or ()), tuple(pairs or ()), own), ()


def _set_subclass(reducer: Reducer, value: Any) -> Parts:
    return type(value), (frozenset(value), _attributes(reducer, value)), ()


def _named_tuple(reducer: Reducer, value: Any) -> Parts:
    return type(value), (tuple(tuple.__iter__(value)), _attributes(reducer, value)), ()


def _enum_member(reducer: Reducer, value: enum.Enum) -> Parts:
    if reducer.guards:
        reducer.guards.watch(vars(value))
    extras = {name: item for name, item in vars(value).items() if not name.startswith("_")}
    return (type(value), value.name), (value.value, extras), ()


def _path(reducer: Reducer, value: os.PathLike[Any]) -> Parts:
    path = os.fsencode(value)
    if b"\0" in path:
        return (type(value), path), None, ()
    paths = (path, os.path.expanduser(path)) if path.startswith(b"~") else (path,)
    is_plain = isinstance(value, (PurePath, os.DirEntry))
    state = getattr(value, "__dict__", None) if is_plain else _pickled(reducer, value)
    return (type(value), path), state, paths


def _array(contents: Callable[[Any], object], reducer: Reducer, value: object) -> Parts:
    text = str(value) if isinstance(value, str) else None  # a numpy.str_ may name a file
    return (type(value), contents(value)), text, ()


def _buffer(reducer: Reducer, value: bytearray | memoryview) -> Parts:
    view = memoryview(value)
    data = PickleBuffer(view) if view.c_contiguous else view.tobytes()
    return (type(value), view.format, view.shape, data), None, ()


def _stream(reducer: Reducer, value: Any) -> Parts:
    """A csv.writer does not show its file."""
    if not isinstance(value, _STREAMS) or _is_output_file(value):
        raise TypeError(
            "a hit would write nothing to this open file, so open it inside the function unless "
            "it is only a log"
        )
    return _pickled(reducer, value)


# ---- Code and its trimmings ----


def _bound_method(reducer: Reducer, value: Any) -> Parts:
    """Also for built-in functions, whose __self__ is their module."""
    owner = value.__self__
    home = sys.modules.get(type(owner).__module__)
    is_exported = getattr(home, "__dict__", {}).get(getattr(value, "__name__", "")) is value
    if is_exported and _is_library_class(type(owner)):
        owner = home  # random.randint is a method of a hidden instance
    function = getattr(value, "__func__", None) or value.__qualname__
    if isinstance(owner, types.ModuleType):
        return ("function", function, owner), None, ()
    return ("method", function), None if is_plumbing(owner) else owner, ()


def _lazy_attribute(value: object, name: str) -> object:
    try:
        return getattr(value, name, None)
    except NameError:  # it names what is imported only for type checkers
        return None


def _annotation(reducer: Reducer, value: Any) -> Parts:
    origin = typing.get_origin(value)
    if origin is None or origin is value:
        parts = tuple(_lazy_attribute(value, name) for name in _ANNOTATION_PARTS)
        return ("annotation", repr(value), parts), None, ()
    return ("annotation", origin, typing.get_args(value)), None, ()


def _by(*names: str) -> Rule:
    """For types whose whole state is in these read-only attributes."""
    return lambda _, value: (type(value), tuple(getattr(value, name) for name in names), ())


def _through(contents: Callable[[Any], object]) -> Rule:
    """For holders that pickle refuses."""
    return lambda _, value: (type(value), contents(value), ())


def _current_setting(variable: contextvars.ContextVar[object]) -> object:
    try:
        return (variable.get(),)
    except LookupError:
        return ()


def _dataclass_field(reducer: Reducer, field: dataclasses.Field[Any]) -> Parts:
    flags = (field.init, field.repr, field.hash, field.compare, field.kw_only is True)
    defaults = (field.default, field.default_factory)
    return (field.name, flags, defaults, dict(field.metadata)), None, ()


def _definition(reducer: Reducer, value: object) -> Parts:
    return reducer.define(value)


# Each rule comes with whether it guards all that can change. The first match counts.
_RULES: tuple[tuple[Any, Rule, bool], ...] = (
    ((type, types.FunctionType, types.ModuleType, _native.Memoized), _definition, True),
    (types.CodeType, lambda _, code: (("code", _bytecode.behaviour(code)), None, ()), True),
    ((types.MethodType, types.BuiltinFunctionType), _bound_method, True),
    ((staticmethod, classmethod), _by("__func__"), True),
    (property, _by("fget", "fset", "fdel"), True),
    ((types.MemberDescriptorType, types.GetSetDescriptorType), _by("__name__"), True),
    (functools.partial, _by("func", "args", "keywords"), True),
    (functools._lru_cache_wrapper, _definition, True),
    (_native.Tap, _by("__wrapped__"), True),
    (dataclasses.Field, _dataclass_field, True),
    ((types.GenericAlias, types.UnionType), _annotation, True),
    (enum.Enum, _enum_member, True),
    (PurePath, _path, True),
    (os.PathLike, _path, False),
    ((bytearray, memoryview), _buffer, False),
    (types.CellType, _through(lambda cell: cell.cell_contents), False),
    (types.MappingProxyType, _through(dict), False),
    ((weakref.WeakKeyDictionary, weakref.WeakValueDictionary), _through(dict), False),
    (weakref.WeakSet, _through(frozenset), False),
    (weakref.ref, _through(lambda reference: reference()), False),
    (threading.local, _through(vars), False),
    (contextvars.ContextVar, _through(_current_setting), False),
    ((set, frozenset), _set_subclass, False),
)


@_per_class
def _rule_for(cls: type) -> tuple[Rule, bool]:
    if hasattr(cls, "__sekali_key__") and not issubclass(cls, type):
        return lambda _, value: (type(value), value.__sekali_key__(), ()), False
    if cls is object:
        return _definition, True
    if contents := _arrays.rule_for(cls):
        return functools.partial(_array, contents), False
    if full_name(cls) in _scans.RULES:
        return lambda _, value: _scans.RULES[full_name(cls)](value), False
    if cls.__module__ in _TYPING_MODULES and not issubclass(cls, type):
        return _annotation, True
    if issubclass(cls, _STREAMS) or full_name(cls) == "_csv.writer":
        return _stream, False
    if full_name(cls) in _IMMUTABLE:
        return _pickled, True
    if issubclass(cls, tuple) and hasattr(cls, "_fields"):
        return _named_tuple, True
    for kinds, rule, guards_itself in _RULES:
        if issubclass(cls, kinds):
            return rule, guards_itself
    if _has_only_attributes(cls) and not _is_pickled_specially(cls):
        return _instance, True
    return _pickled, False


def _is_pickled_specially(cls: type) -> bool:
    """A library's hooks leave out its caches. The project's might leave out what matters."""
    return any(
        hook in vars(base) and _is_library_class(base)
        for base in cls.__mro__[:-1]
        for hook in ("__reduce__", "__reduce_ex__", "__getstate__")
    )
