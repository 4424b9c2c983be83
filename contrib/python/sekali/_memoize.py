"""What Cache.memoize() knows about a function, turned into plans for the native hit path."""

import functools
import glob
import importlib
import inspect
import os
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from types import FunctionType, MethodType
from typing import Any, NamedTuple, ParamSpec, TypeVar

from . import _bytecode, _libraries, _native, _settings, _travel
from ._objects import Reducer, is_plumbing
from ._policy import Policy, tag_names
from ._snapshot import Snapshot, argument_reducer, take_snapshot

_P = ParamSpec("_P")
_R = TypeVar("_R")
_IMPLIED = 5  # a kind of parameter that takes no argument
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
_ANY_SIGNATURE = inspect.signature(lambda *args, **kwargs: None)


class Pattern(bytes):
    """A path that is matched as a pattern, and so is not the file of the same name."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Pattern) and super().__eq__(other)

    __hash__ = bytes.__hash__


def _several(items: Any) -> tuple[Any, ...]:
    return (items,) if isinstance(items, (str, bytes, os.PathLike)) else tuple(items)


def _names(option: str, items: str | Iterable[str]) -> tuple[str, ...]:
    names = _several(items)
    for name in names:
        if not isinstance(name, str) or not name or "\0" in name or "=" in name:
            raise ValueError(f"{option} takes names, and {name!r} is not one")
    return tuple(sorted(set(names)))


def _paths(option: str, items: object) -> list[bytes]:
    paths = sorted({os.path.expanduser(os.fsencode(path)) for path in _several(items)})
    if any(not path or b"\0" in path for path in paths):
        raise ValueError(f"{option} takes paths and patterns, not {items!r}")
    return paths


def _files(items: object) -> tuple[bytes, ...]:
    """A name such as "sales[1].csv" may be meant either way, so it is taken both ways."""
    paths = _paths("files", items)
    return (*paths, *(Pattern(path) for path in paths if glob.escape(path) != path))


class Options(NamedTuple):
    files: tuple[bytes, ...]
    find_files: Callable[..., Any] | None
    ignore_files: tuple[bytes, ...]
    env: tuple[str, ...]
    ignore: tuple[str, ...]
    mutates: tuple[str, ...]
    version: object
    tags: tuple[bytes, ...] | Callable[..., Any]
    follows_package: bool = True  # the function's own, even where that is installed

    @staticmethod
    def parse(
        files: Any, ignore_files: object, env: Any, ignore: Any, mutates: Any, version: object,
        tags: Any = (),
    ) -> "Options":
        return Options(
            () if callable(files) else _files(files),
            files if callable(files) else None,
            tuple(_paths("ignore_files", ignore_files)),
            _names("env", env),
            _names("ignore", ignore),
            _names("mutates", mutates),
            version,
            tags if callable(tags) else tuple(sorted(tag_names(tags))),
        )


def _lambdas(options: Options) -> dict[str, FunctionType]:
    return {
        option: find
        for option, find in (("find_files", options.find_files), ("tags", options.tags))
        if isinstance(find, FunctionType) and find.__name__ == "<lambda>"
    }


@dataclass(frozen=True)
class Explanation:
    """True if the call would be a hit. The times are those of the stored result."""

    hit: bool
    reason: str
    age_seconds: float
    compute_seconds: float

    def __bool__(self) -> bool:
        return self.hit

    def __str__(self) -> str:
        return "HIT" if self.hit else f"MISS: {self.reason}"


class Parameter(NamedTuple):
    name: str
    field: bytes | None  # None if it is ignored
    kind: int
    default: tuple[object, ...] | None  # None if it is required, () if no field stands for it


class Plan(NamedTuple):
    guards: _native.Guards
    code: tuple[tuple[bytes, bytes], ...] | str  # fields and digests, or why there are none
    parameters: tuple[Parameter, ...]
    any_parameters: tuple[Parameter, ...]  # for the calls that do not fit those
    ignored: frozenset[str]
    wrapped: bool  # a decorator sees how the arguments are passed, so the key must too
    files: tuple[tuple[bytes, bytes], ...]  # field and path
    find_files: Callable[[_native.Request], object] | None  # gives those and more, for a call
    env: tuple[tuple[bytes, bytes], ...]  # field and variable
    reducer: Reducer
    snapshot: Snapshot
    name: str
    mutated: tuple[str, ...]
    ignored_files: tuple[bytes, ...]
    settings: Callable[[], _settings.Fields]
    uses_libraries: bool  # and so may depend on settings, whatever its arguments


def _innermost(function: Any) -> Any:
    while True:
        function = inspect.unwrap(function)
        if not isinstance(function, functools.partial):
            return getattr(function, "__func__", function)
        function = function.func


def _signature_with(function: Callable[..., Any], **options: Any) -> inspect.Signature:
    try:
        return inspect.signature(function, **options)
    except ValueError:
        return _ANY_SIGNATURE


def _signature(function: Callable[..., Any]) -> inspect.Signature:
    if sys.version_info >= (3, 14):
        # Annotations are evaluated late, and may name what was never imported.
        formats = importlib.import_module("annotationlib").Format
        return _signature_with(function, annotation_format=formats.FORWARDREF)
    return _signature_with(function)


def _file_field(path: bytes) -> bytes:
    return b"%s (%s)" % (path, b"pattern" if isinstance(path, Pattern) else b"file")


class Recipe:
    """One function with its options. `name` is its namespace."""

    def __init__(
        self, function: Callable[..., Any], cache: Any, policy: Policy, options: Options,
        name: str | None,
    ) -> None:
        self.function = function
        self._cache, self._policy = cache, policy
        self._portable: Any = None
        self.portable_options = options
        self.options = options
        inner = _innermost(function)
        self._named = inner if hasattr(inner, "__qualname__") else type(inner)
        module = str(getattr(self._named, "__module__", None))
        self._module = _libraries.short_name(module, getattr(inner, "__globals__", None))
        self._package = _libraries.package_of(module) if options.follows_package else None
        self.name = name or f"{self._module}.{self._named.__qualname__.replace('.<locals>', '')}"
        for parameter in set(options.mutates) - set(_signature(function).parameters):
            raise ValueError(f"mutates names {parameter!r}, which {self.name} does not take")
        tagged = _signature(options.tags).parameters if callable(options.tags) else ()
        for parameter in set(options.ignore).intersection(tagged):
            # Calls that differ only in it share one entry, which has only the first call's tags.
            raise ValueError(f"tags cannot depend on {parameter!r}, since ignore names it")
        self.ignored = frozenset(self._qualify(name) for name in options.ignore)
        self._reducer = argument_reducer(self.ignored, self._package)

    def _qualify(self, name: str) -> str:
        """A name in ignore= as a snapshot knows it."""
        owner, _, attribute = name.rpartition(".")
        if owner in ("self", "cls"):
            return f"{self.name.split('.')[-2]}.{attribute}"
        if owner:
            return name
        parameters = _signature(self.function).parameters
        code = getattr(self._named, "__code__", None)
        if name in parameters or (code and name in code.co_freevars):
            return f"{self._named.__name__}.{name}"
        is_global = code and any(read.name == name for read in _bytecode.reads(code))
        if is_global or (code and name in code.co_names):
            return f"{self._module}.{name}"
        if any(item.kind is item.VAR_KEYWORD for item in parameters.values()):
            return name
        raise ValueError(f"ignore names {name!r}, which {self.name} neither takes nor uses")

    def _parameter(self, parameter: inspect.Parameter, has_own_defaults: bool) -> Parameter:
        default: tuple[object, ...] | None = ()
        if parameter.default is parameter.empty:
            default = () if parameter.kind in _VARIADIC else None
        elif has_own_defaults and type(parameter.default) is not object:
            default = () if is_plumbing(parameter.default) else (parameter.default,)
        name = parameter.name
        field = None if name in self.options.ignore else name.encode()
        return Parameter(name, field, int(parameter.kind), default)

    def _parameters(self, signature: inspect.Signature, wrapped: bool) -> tuple[Parameter, ...]:
        parameters = [self._parameter(item, not wrapped) for item in signature.parameters.values()]
        if not inspect.isfunction(self.function):
            # A partial, bound method or callable object brings arguments of its own.
            parameters.append(Parameter("", b"(callable)", _IMPLIED, (self.function,)))
        return tuple(parameters)

    def plan(self) -> Plan:
        function = self.function if inspect.isfunction(self.function) else None
        # With the tags, so that no result that was stored without them is served.
        options = self.options
        root = (function, self._named, options.version, options.ignore_files, options.tags)
        snapshot = take_snapshot(root, self._package, self.ignored)
        wrapped = not function or any(
            hasattr(function, name) for name in ("__wrapped__", "__signature__")
        )
        files = {_file_field(path): path for path in self.options.files + snapshot.paths}
        settings = _settings.plan(snapshot, self.ignored, self._reducer)
        return Plan(
            snapshot.guards,
            snapshot.problem or snapshot.fields(f"{self._named.__name__}()") + settings.guarded,
            self._parameters(_signature(self.function), wrapped),
            tuple(
                item._replace(field=b"(%s)" % item.name.encode()) if item.name else item
                for item in self._parameters(_ANY_SIGNATURE, wrapped)
            ),
            frozenset(self.options.ignore),
            wrapped,
            tuple(files.items()),
            self.options.find_files and functools.partial(self._files_of_call, files),
            tuple((os.fsencode("$" + name), os.fsencode(name)) for name in self.options.env),
            self._reducer,
            snapshot,
            self.name,
            self.options.mutates,
            self.options.ignore_files,
            settings.read,
            settings.always_reads,
        )

    def _ask(self, find: Any, request: _native.Request) -> Any:
        """A function in files= or tags= takes the arguments that it names, or else all of them."""
        signature, wanted = _signature(self.function), _signature(find).parameters
        given = request.arguments()
        call = inspect.BoundArguments(signature, given)  # type: ignore[arg-type]
        call.apply_defaults()
        named = {name: call.arguments[name] for name in wanted if name in call.arguments}
        others = [item for name, item in wanted.items() if name not in named]
        if not others or (named and all(item.default is not item.empty for item in others)):
            call = inspect.BoundArguments(_signature(find), named)  # type: ignore[arg-type]
        return find(*call.args, **call.kwargs) or ()

    def tags_of_call(self, request: _native.Request) -> tuple[bytes, ...]:
        tags = self.options.tags
        return tag_names(self._ask(tags, request)) if callable(tags) else tags

    def _files_of_call(self, declared: dict[bytes, bytes], request: _native.Request) -> object:
        found = _files(self._ask(self.options.find_files, request))
        return tuple({**declared, **{_file_field(path): path for path in found}}.items())

    def awaitable(self, wrapper: "_native.Memoized[Any, Any]", forces: int) -> Callable[..., Any]:
        from . import _async  # asyncio takes long to import

        async def call(*args: Any, **kwargs: Any) -> Any:
            compute = functools.partial(self.function, *args, **kwargs)
            return await _async.fetch(wrapper._prepare(*args, **kwargs), compute, bool(forces))

        return call

    def portable(self, wrapper: "_native.Memoized[Any, Any]") -> Any:
        if self._portable is None:
            is_named = inspect.isfunction(self.function) and _travel.is_reached_by_name(wrapper)
            function: Any = self.function
            self._portable = _travel.portable_copy(function, wrapper) if is_named else function
            if is_named:
                self._name_lambdas(wrapper)
        return self._portable

    def _name_lambdas(self, wrapper: "_native.Memoized[Any, Any]") -> None:
        """pickle refuses a lambda in files= or tags=, so a copy travels whose name leads to it."""
        copies: dict[str, Any] = {
            option: _travel.portable_copy(find, wrapper, f"._recipe.portable_options.{option}")
            for option, find in _lambdas(self.options).items()
            if find.__module__ == wrapper.__module__
        }
        self.portable_options = self.options._replace(**copies)

    def reduce(self, wrapper: "_native.Memoized[Any, Any]") -> object:
        in_script = _libraries.module_name(str(wrapper.__module__)) == "__main__"
        if _travel.is_reached_by_name(wrapper) and not in_script:
            return wrapper.__qualname__
        function = wrapper._portable  # first, since it makes portable_options in the receiver too
        return _arrived, (function, self._cache, self._policy, self.portable_options, self.name)

    @staticmethod
    def explanation(*facts: Any) -> Explanation:
        return Explanation(*facts)

    @staticmethod
    def bind(function: "_native.Memoized[Any, Any]", instance: object) -> "BoundMethod":
        return BoundMethod(function, instance)


class BoundMethod:
    """As Python's own bound method, but refresh, forget and explain get the instance too."""

    def __init__(self, function: "_native.Memoized[Any, Any]", instance: object) -> None:
        self.__func__ = function
        self.__self__ = instance
        self.__doc__ = function.__doc__

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.__func__(self.__self__, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        attribute = getattr(self.__func__, name)
        if name in ("refresh", "forget", "explain", "__wrapped__"):
            return MethodType(attribute, self.__self__)
        return attribute

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BoundMethod) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def __reduce__(self) -> tuple[Any, ...]:
        return BoundMethod, (self.__func__, self.__self__)

    def _identity(self) -> tuple[int, int]:
        return id(self.__func__), id(self.__self__)


def _is_async(function: Any) -> bool:
    candidates = function, getattr(type(function), "__call__")
    for candidate in candidates:
        if inspect.isgeneratorfunction(candidate) or inspect.isasyncgenfunction(candidate):
            raise TypeError(f"cannot memoize {function!r}: a generator has no result to store")
    return any(map(inspect.iscoroutinefunction, candidates))


def _arrived(function: Any, cache: Any, policy: Policy, options: Options, name: str) -> Any:
    if owner := _travel.owner_of(function):
        return owner
    for find in _lambdas(options).values():
        find.__qualname__ = find.__code__.co_qualname  # the name is in the key
    return memoized(function, cache, policy, options, name)


def memoized(
    function: Callable[_P, _R], cache: Any, policy: Policy, options: Options,
    name: str | None = None,
) -> _native.Memoized[_P, _R]:
    if isinstance(function, (staticmethod, classmethod, property)):
        raise TypeError(f"put @{type(function).__name__} above @memoize(), not below it")
    if not callable(function):
        raise TypeError(f"cannot memoize {function!r}: it is not callable")
    is_async = _is_async(function)
    recipe = Recipe(function, cache, policy, options, name)
    wrapper = _native.Memoized(function, recipe, cache._store, recipe.name, policy, is_async)
    wrapper.__name__ = wrapper.__qualname__ = recipe.name.rpartition(".")[2]
    functools.update_wrapper(wrapper, function, updated=())
    wrapper.__qualname__ = wrapper.__qualname__.removesuffix(_travel.SUFFIX)
    if inspect.isfunction(function):
        vars(wrapper).update(vars(function), __wrapped__=function)
        # inspect.iscoroutinefunction() looks for these.
        for attribute in ("__code__", "__defaults__", "__kwdefaults__") if is_async else ():
            setattr(wrapper, attribute, getattr(function, attribute))
    return wrapper
