"""The taps that say which computation a thread works for."""

import functools
import sys
from collections.abc import Callable
from typing import Any

from . import _native

_Function = Callable[..., Any]
Taps = dict[str, list[tuple[str, str, _Function | None]]]

_NOBODY = _native.Watch()  # never opened: marks code that works for no computation
_POOL_METHODS = "apply_async map map_async starmap starmap_async imap imap_unordered".split()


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


def _hand_over(original: _Function, queue: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Any thread may take the work up. A stack holds connections, and no work for fetch()."""
    watches = _native.watches()
    if not isinstance(queue, getattr(sys.modules.get("queue"), "LifoQueue", ())):
        watches.append(_native.current_watch.get(_NOBODY))
    for watch in watches:
        watch.counts_all_threads = True
    return original(queue, *args, **kwargs)


def _use_thread_pool(original: _Function, pool: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The pool's own threads read the iterable of imap(), and run the callbacks."""
    if args:
        args = functools.partial(_run_for, _native.current_watch.get(_NOBODY), args[0]), *args[1:]
    if "imap" in original.__name__ or any(map(callable, (*args[1:], *kwargs.values()))):
        return _hand_over(original, pool, *args, **kwargs)
    return original(pool, *args, **kwargs)


def _use_pool(original: _Function, pool: Any, /, *args: Any, **kwargs: Any) -> Any:
    if isinstance(pool, getattr(sys.modules.get("multiprocessing.pool"), "ThreadPool", ())):
        return _use_thread_pool(original, pool, *args, **kwargs)
    for watch in _native.watches():
        watch.outside("used a pool of processes", True)
    return original(pool, *args, **kwargs)


pending: Taps = {
    "threading": [("Thread", "start", _start_thread)],
    "logging": [("Logger", "callHandlers", None)],  # what a handler puts in a queue is no work
    "asyncio.queues": [("Queue", "put_nowait", _hand_over)],
    "queue": [("Queue", "put", _hand_over)],
    "concurrent.futures.thread": [("ThreadPoolExecutor", "submit", _submit)],
    "concurrent.futures.process": [("ProcessPoolExecutor", "submit", _use_pool)],
    "multiprocessing.pool": [("Pool", name, _use_pool) for name in _POOL_METHODS],
}
