"""What happens around a function after a miss: watching it, judging its result, and storing that.

The key of fetch() is its caller's business, so it is watched only for a computation around it.
Its own result inherits only from the entries that it uses, through a passive watch.
"""

import contextlib
import datetime
import glob
import itertools
import os
from collections.abc import Iterator
from types import CodeType
from typing import Any

from . import _bytecode, _conditions, _libraries, _local_caches, _native, _sqlite, _taps, _values
from ._notes import Notes

_MOST_OUTPUT_ARGUMENTS = 1000
_CLOCK_FUNCTIONS = {"now", "utcnow", "today"}
_COVERED_BY_FILES = (
    *("it ran ", "it started a process", "it used a pool ", "it used another process"),
    *("it searched for ", "it loaded "),
)


def _paths_in(value: object, depth: int = 3) -> Iterator[bytes]:
    """Those whose content may be in the key. A str never stands for a directory."""
    if isinstance(value, (str, os.PathLike)):
        with contextlib.suppress(UnicodeError):
            if not (isinstance(value, str) and os.path.isdir(value)):
                yield os.fsencode(value)
    elif depth and isinstance(value, (list, tuple, dict)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _paths_in(item, depth - 1)


def _names_any(value: object, outputs: list[bytes]) -> bool:
    paths = itertools.islice(_paths_in(value), _MOST_OUTPUT_ARGUMENTS)
    named = {os.path.realpath(path) for path in paths if path and b"\0" not in path}
    return any(
        path in named or any(path.startswith(folder + b"/") for folder in named) for path in outputs
    )


def _milliseconds_to_midnight(now: datetime.datetime) -> int:
    midnight = datetime.datetime.combine(now.date(), datetime.time.max)
    return int((midnight.timestamp() - datetime.datetime.now().timestamp()) * 1000)


def _is_asked_for_the_time(code: CodeType) -> bool:
    """A library also makes dates for its own ends, such as a zip file's or a notebook message's.
    pandas' core makes one for the texts "today" and "now", and pandas 2 also to guess a format."""
    if "/jupyter_client/" in code.co_filename or code.co_name.startswith("_guess_datetime_format"):
        return False
    return code.co_name in _CLOCK_FUNCTIONS or "/pandas/core/" in code.co_filename


def _note_clock(watch: _native.Watch, code: CodeType, offset: int, began: float) -> None:
    if _libraries.is_library_file(code.co_filename) and not _is_asked_for_the_time(code):
        return
    if _bytecode.callee(code, offset)[-2:] == ("date", "today"):
        watch.expire(_milliseconds_to_midnight(datetime.datetime.fromtimestamp(began)))
    else:
        watch.outside(f"read the time of day in {code.co_name}()", False)


def _is_installed(path: bytes) -> bool:
    return path.startswith((b"/usr/", b"/etc/")) or _libraries.is_library_file(os.fsdecode(path))


def _note_file_times(watch: _native.Watch) -> None:
    """Otherwise a file that is also read counts only by its content, and a directory by its kind.
    A directory in which the function writes gets its time from the function."""
    paths = watch.paths()
    written_in = {os.path.dirname(path) for path, _, is_output in paths if is_output}
    for path, access, _ in paths:
        if access & _native.PATH_STAT and path not in written_in and not _is_installed(path):
            watch.path(_native.PATH_TIMES | _native.PATH_NOFOLLOW, path)


def _note_relative_names(watch: _native.Watch) -> None:
    """A library may have made "../shop.db" absolute. From elsewhere, that is another file."""
    for path, _, _ in watch.paths():
        if not _is_installed(path):
            with contextlib.suppress(FileNotFoundError):  # the working directory is gone
                watch.path(_native.PATH_NOFOLLOW, os.path.relpath(path))


def _unmatched(files: tuple[tuple[bytes, bytes], ...]) -> list[str]:
    paths = dict.fromkeys(bytes(path) for _, path in files)
    return [
        os.fsdecode(path)
        for path in paths
        if not os.path.lexists(path) and not any(glob.iglob(path, recursive=True))
    ]


def _outside_advice(cause: str, is_memoized: bool) -> str:
    """A TTL alone would hide a changed file or input until it ends, so it is the last resort."""
    if is_memoized and cause.startswith(_COVERED_BY_FILES):
        return (
            "name all that it reads in files= and env=, end the function with os.stat() of each "
            "file that it writes, and give it a ttl= if it uses the network or the clock"
        )
    if is_memoized and cause == "it read standard input":
        return "read that before the call, and pass it as an argument"
    return "give it a ttl="


@contextlib.contextmanager
def _rejecting(watch: _native.Watch) -> Iterator[None]:
    """Trouble in watching keeps the result out of the store, and never from the caller."""
    try:
        yield
    except _conditions.Unknown as error:
        watch.reject(str(error).encode(errors="backslashreplace").replace(b"\0", b""))
    except Exception as error:
        watch.reject(f"it could not be watched: {error!a}".encode())


class Computation:
    """start() and stop() belong where the function runs, and store() where the flight began."""

    def __init__(self, request: _native.Request) -> None:
        self._request = request
        self._watch: _native.Watch | None = None
        self._passive: _native.Watch | None = None
        self._token: Any = None
        self._passive_token: Any = None
        self._start: _conditions.Start | None = None
        self._packed: _values.Packed | None = None
        self._input_changed = False
        self._output_fields: tuple[bytes, ...] = ()

    def start(self) -> None:
        request = self._request
        if request.user or (request.plan and request.is_owner):
            self._watch = watch = _native.Watch(Notes())
            watch.is_stored = bool(request.plan and request.is_owner)
            watch.covers_world = request.is_owner and request.has_ttl
            watch.open()
            with _rejecting(watch):
                _native.Tap(self._prepare)(watch)
            self._token = _native.current_watch.set(watch)
        if request.is_owner and not request.plan:
            self._passive = passive = _native.Watch()
            passive.open()
            with _rejecting(passive):
                _taps.install_for_threads()
            self._passive_token = _native.current_watch.set(passive)

    def _prepare(self, watch: _native.Watch) -> None:
        request, plan = self._request, self._request.plan
        self._began = datetime.datetime.now().timestamp()
        self._caches = _local_caches.Use(plan.snapshot.caches if plan else {})
        _taps.install()
        _taps.hook_libraries_for(watch)
        if not plan:
            if watch.enclosing:
                watch.notes.known_connections.update(watch.enclosing.notes.known_connections)
            return
        self._start = _conditions.Start(request, watch)
        for pattern in plan.ignored_files:
            watch.ignore(pattern)
        for tag in request.memoized._recipe.tags_of_call(request):
            request.tag(watch, tag)
        unmatched = _unmatched(request.files)
        watch.covers_programs = request.is_owner and bool(request.files) and not unmatched
        if unmatched:
            request.notice = f"nothing matches {unmatched[0]!r} in the files= of {plan.name}"

    def stop(self) -> None:
        if self._passive and self._passive_token:
            self._passive.close()
            _native.current_watch.reset(self._passive_token)
            self._passive_token = None
        watch, token, self._token = self._watch, self._token, None
        if not watch or not token:
            return
        with _rejecting(watch):
            _sqlite.close_abandoned(watch)
        watch.close()
        _native.current_watch.reset(token)
        with _rejecting(watch):
            self._complete(watch)

    def _complete(self, watch: _native.Watch) -> None:
        _taps.note_unhooked([watch])
        for code, offset in watch.clock_sites:
            _note_clock(watch, code, offset, self._began)
        plan = self._request.plan
        if plan and (plan.snapshot.uses_file_times or plan.reducer.uses_file_times):
            _note_file_times(watch)
        if watch.asked_directory:
            _note_relative_names(watch)
        self._caches.end(watch)

    def judge(self, value: object) -> None:
        """Packs the value, unless something says that it must not be stored."""
        request, watch = self._request, self._watch
        if not request.is_owner:
            return
        conditions = b""
        if request.plan and watch:
            with _rejecting(watch):
                request.warning = self._change()
                self._input_changed = request.warning is not None
                outputs = [path for path, _, is_output in watch.paths() if is_output]
                conditions = self._start.conditions(bool(outputs)) if self._start else b""
                self._output_fields = () if watch.saw_outside else self._fields_naming(outputs)
        if not self._input_changed:
            self._packed = self._stored_equal(value) or _values.pack(request, value, conditions)

    def _change(self) -> str | None:
        request, plan = self._request, self._request.plan
        if not plan.guards.hold():
            name = plan.snapshot.difference(request.memoized._recipe.plan().snapshot)
            if name:
                return f"{name!r} changed during the call"
        for name in request.changed_arguments():
            if name not in plan.mutated:
                return (
                    f"{name!r} changed during the call; name it in mutates= if the caller needs "
                    "only the result"
                )
        return None

    def _fields_naming(self, outputs: list[bytes]) -> tuple[bytes, ...]:
        """The prefixes of the key's fields that may hold a file that the function has written."""
        if not outputs or self._request.changed_arguments():
            return ()
        return tuple(
            f"{name} (".encode()
            for name, value in self._request.arguments().items()
            if name not in self._request.plan.ignored and _names_any(value, outputs)
        )

    def _stored_equal(self, value: object) -> _values.Packed | None:
        """Equal values can pickle differently, as sets do, and verify= compares the bytes."""
        request = self._request
        stored = request.stored() if request.is_verifying and request.plan else None
        try:
            encoded = [
                _native.encode(item, request.plan.reducer)
                for item in ((_values.unpack(request, stored), value) if stored else ())
            ]
        except Exception:
            return None
        return [stored] if encoded and encoded[0] == encoded[1] else None

    def store(self) -> None:
        request, watch = self._request, self._watch
        if self._packed is None:
            request.decline(self._input_changed)
        else:
            if self._output_fields:
                # The found inputs still say what the function saw of that file.
                request.renew_key(self._output_fields)
            self._commit(self._packed, watch if request.plan else self._passive)
        self._packed = None
        self._free()

    def _free(self) -> None:
        for watch in self._passive, self._watch:
            if watch:
                watch.free()

    def _commit(self, packed: _values.Packed, watch: _native.Watch | None) -> None:
        request = self._request
        trouble = request.commit(packed, watch) if watch else request.commit(packed)
        if trouble:
            remedy, request.warning = trouble
            if remedy == "ignore_files" and request.plan:
                request.warning += "; if that is only a log, name it in ignore_files="
            elif remedy == "ttl":
                request.warning += "; " + _outside_advice(request.warning, bool(request.plan))

    def finish(self, value: object) -> None:
        self.stop()
        self.judge(value)
        self.store()

    def fail(self, error: BaseException) -> tuple[Any] | None:
        """The stale value, if the computation was to refresh one."""
        request = self._request
        self.stop()
        stale = request.fall_back() if isinstance(error, Exception) else None
        request.abandon()
        if stale:
            request.notice = f"a stale value was served, since its refresh raised {error!r}"
        if watch := self._watch:
            if watch.saw_outside and watch.enclosing and not stale:
                watch.enclosing.outside(f"used the outside world, and got {type(error)!a}", False)
        self._free()
        return stale


def start(request: _native.Request, _: None) -> Computation:
    computation = Computation(request)
    computation.start()
    return computation
