"""Tells the watches what the C library's hooks cannot: what Python reads from its own memory, and
what is no input. Taps act only while a computation is under way."""

import contextvars
import functools
import os
import sys
import time
from collections.abc import Callable
from typing import Any

from . import _duckdb, _libraries, _native, _sqlite, _threads
from ._notes import outwards

_Function = Callable[..., Any]

# Their context variables are for logs and traces, or are in the key as settings.
_QUIET_PACKAGES = {
    *("IPython", "_py_warnings", "_pydecimal", "anyio", "asgiref", "ddtrace", "ipykernel"),
    *("loguru", "numpy", "opentelemetry", "sekali", "sentry_sdk", "sniffio", "structlog"),
}


def note_variable(watch: _native.Watch, name: bytes, value: bytes | None) -> None:
    watch.variable(name) if value is None else watch.variable(name, value)
    for each in outwards(watch):
        each.notes.variables[name] = value


def _read_variable(original: _Function, environ: Any, name: Any) -> Any:
    if environ is os.environ or environ is os.environb:
        encoded = environ.encodekey(name)
        for watch in _native.watches() if encoded and b"\0" not in encoded else ():
            note_variable(watch, encoded, environ._data.get(encoded))
    return original(environ, name)


def _list_variables(original: _Function, environ: Any) -> Any:
    for watch in _native.watches():
        for each in outwards(watch):
            each.notes.lists_environment = True
    return original(environ)


def _read_context(watches: list[_native.Watch], variable: Any, *_: object) -> None:
    reader = sys._getframe().f_back
    if reader and _libraries.package_of(str(reader.f_globals.get("__name__"))) in _QUIET_PACKAGES:
        return
    for watch in watches:
        for each in outwards(watch):
            each.notes.context_names.add(variable.name)


# ---- Imports ----


def _hook_libraries() -> list[bytes]:
    """A notebook's output leaves through ZeroMQ's threads, which are then no sign of a server."""
    return _native.interpose(b"libzmq" if "ipykernel" in sys.modules else None)


def hook_libraries_for(*watches: _native.Watch) -> list[bytes]:
    try:
        return _hook_libraries()
    except OSError as error:
        for watch in watches:
            watch.reject(os.fsencode(str(error)))
        return []


def note_unhooked(watches: list[_native.Watch]) -> None:
    """For libraries that native code has loaded, and that ran before they could be hooked."""
    late = hook_libraries_for(*watches)
    for watch in watches if late else ():
        watch.outside(f"loaded {ascii(os.path.basename(late[0]))[2:-1]} unwatched", True)


def _load_library(original: _Function, /, *args: Any, **kwargs: Any) -> Any:
    watches = _native.watches()
    note_unhooked(watches)
    try:
        return _native.Tap(original)(*args, **kwargs)
    finally:
        hook_libraries_for(*watches)
        _native.Tap(install)()


def _load_module(original: _Function, spec: Any) -> Any:
    if spec.origin and not _libraries.is_library_file(spec.origin):
        return original(spec)
    return _load_library(original, spec)


@functools.cache
def _process_start() -> float:
    with open("/proc/self/stat", "rb") as file:
        ticks = int(file.read().rpartition(b")")[2].split()[19])
    age = time.clock_gettime(time.CLOCK_BOOTTIME) - ticks / os.sysconf("SC_CLK_TCK")
    return time.time() - age


def _note_project_modules(watches: list[_native.Watch]) -> None:
    for name, module in tuple(sys.modules.items()):
        path = getattr(module, "__dict__", {}).get("__file__")
        if _libraries.module_name(name) == "__main__" or not isinstance(path, str):
            continue
        if not _libraries.is_library(name, vars(module)) and os.path.exists(path):
            for watch in watches:
                watch.path(_native.PATH_READ, os.fsencode(path))
                if os.stat(path).st_ctime > _process_start():
                    watch.reject(os.fsencode(f"{path} may have changed since it was imported"))


def _import_by_name(original: _Function, /, *args: Any, **kwargs: Any) -> Any:
    """The code's fingerprint cannot follow import_module(), so the project's files count."""
    loaded = set(sys.modules)
    module = original(*args, **kwargs)
    name = getattr(module, "__name__", "")
    if name in loaded and not _native.Tap(_libraries.is_library)(name):
        _native.Tap(_note_project_modules)(_native.watches())
    return module


# Module: (class or "", attribute, replacement). What has no replacement runs unwatched.
_pending: _threads.Taps = {
    "os": [
        ("_Environ", "__getitem__", _read_variable),
        ("_Environ", "__iter__", _list_variables),
        ("_Environ", "__len__", _list_variables),
    ],
    "importlib._bootstrap": [
        ("", "_find_spec", None),
        ("", "_load_unlocked", _load_module),
        ("", "_gcd_import", _import_by_name),
    ],
    "ctypes": [("CDLL", "__init__", _load_library)],
    "logging": [("FileHandler", "_open", None)],
}
_unobserved: dict[str, Callable[[Any], None]] = {
    "_contextvars": lambda _: _native.observe(contextvars.ContextVar.get, _read_context),
    "_sqlite3": _sqlite.observe,
    "duckdb": _duckdb.observe,
}


def _install(pending: _threads.Taps, follows_threads: bool) -> None:
    """A module stays pending until it is done, since another thread may be about to compute."""
    for name, taps in pending.copy().items():
        if not (module := _libraries.imported(name)):
            continue
        for class_name, attribute, replacement in taps:
            owner = getattr(module, class_name) if class_name else module
            original = getattr(owner, attribute)
            if not isinstance(original, _native.Tap):
                tap = _native.Tap(original, replacement, follows_threads)
                setattr(owner, attribute, functools.update_wrapper(tap, original))
        pending.pop(name, None)


def install_for_threads() -> None:
    """All that a passive watch needs."""
    _install(_threads.pending, True)


def install() -> None:
    """Taps the modules that have been imported."""
    install_for_threads()
    _install(_pending, False)
    for name, observe in _unobserved.copy().items():
        if module := _libraries.imported(name):
            observe(module)
            _unobserved.pop(name, None)
