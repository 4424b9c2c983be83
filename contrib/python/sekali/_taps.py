"""Tells the watches what the C library's hooks cannot: what Python reads from its own memory, which
thread works for whom, and what is no input. Taps act only while a computation is under way."""

import functools
import os
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

from . import _libraries, _native

_Function = Callable[..., Any]
_NOBODY = _native.Watch()  # never opened: marks code that works for no computation


def _chain(watch: _native.Watch | None) -> Iterator[_native.Watch]:
    while watch:
        yield watch
        watch = watch.enclosing


def note_variable(watch: _native.Watch, name: bytes, value: bytes | None) -> None:
    watch.variable(name) if value is None else watch.variable(name, value)
    for each in _chain(watch):
        each.variables[name] = value


def _read_variable(original: _Function, environ: Any, name: Any) -> Any:
    if environ is os.environ or environ is os.environb:
        encoded = environ.encodekey(name)
        for watch in _native.watches() if encoded and b"\0" not in encoded else ():
            note_variable(watch, encoded, environ._data.get(encoded))
    return original(environ, name)


def _list_variables(original: _Function, environ: Any) -> Any:
    for watch in _native.watches():
        watch.lists_environment = True
    return original(environ)


def _query_sqlite(original: _Function, cursor: Any, /, *args: Any, **kwargs: Any) -> Any:
    """In a transaction SQLite answers from memory, with rows that its file may never hold."""
    for watch in _native.watches() if cursor.connection.in_transaction else ():
        watch.outside("queried SQLite inside a transaction", False)
    return original(cursor, *args, **kwargs)


# ---- Threads and pools ----


def _run_for(watch: _native.Watch, function: _Function, /, *args: Any, **kwargs: Any) -> Any:
    token = _native.current_watch.set(watch)
    try:
        return function(*args, **kwargs)
    finally:
        _native.current_watch.reset(token)


def _start_thread(original: _Function, thread: Any) -> None:
    watch, run = _native.current_watch.get(_NOBODY), thread.run

    def run_watched() -> None:
        del thread.run
        _run_for(watch, run)

    thread.run = run_watched
    original(thread)


def _submit(original: _Function, pool: Any, function: _Function, /, *args: Any, **kw: Any) -> Any:
    """The task works for its submitter, and the pool's threads for nobody."""
    task = functools.partial(_run_for, _native.current_watch.get(_NOBODY), function)
    return _run_for(_NOBODY, original, pool, task, *args, **kw)


def _hand_over(original: _Function, /, *args: Any, **kwargs: Any) -> Any:
    """Any thread may take the work up."""
    for watch in _native.watches():
        watch.counts_all_threads = True
    return original(*args, **kwargs)


def _use_pool(original: _Function, pool: Any, /, *args: Any, **kwargs: Any) -> Any:
    if isinstance(pool, getattr(sys.modules.get("multiprocessing.pool"), "ThreadPool", ())):
        return _hand_over(original, pool, *args, **kwargs)
    for watch in _native.watches():
        watch.outside("used a pool of processes", True)
    return original(pool, *args, **kwargs)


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


_POOL_METHODS = "apply_async map map_async starmap starmap_async imap imap_unordered".split()

# Module: (class or "", attribute, replacement). What has no replacement runs unwatched.
_pending: dict[str, list[tuple[str, str, _Function | None]]] = {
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
    "logging": [("Logger", "callHandlers", None), ("FileHandler", "_open", None)],
    "django.db.backends.sqlite3.base": [("SQLiteCursorWrapper", "execute", _query_sqlite)],
    "threading": [("Thread", "start", _start_thread)],
    "asyncio.queues": [("Queue", "put_nowait", _hand_over)],
    "queue": [("Queue", "put", _hand_over)],
    "concurrent.futures.thread": [("ThreadPoolExecutor", "submit", _submit)],
    "concurrent.futures.process": [("ProcessPoolExecutor", "submit", _use_pool)],
    "multiprocessing.pool": [("Pool", name, _use_pool) for name in _POOL_METHODS],
}


def install() -> None:
    """Taps the modules that have been imported."""
    for name in tuple(_pending):
        module = sys.modules.get(name)
        if not module or getattr(module.__spec__, "_initializing", False):
            continue
        for class_name, attribute, replacement in _pending.pop(name, ()):
            owner = getattr(module, class_name) if class_name else module
            original = getattr(owner, attribute)
            tap = functools.update_wrapper(_native.Tap(original, replacement), original)
            setattr(owner, attribute, tap)
