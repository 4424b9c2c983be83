"""A fetch for asyncio. A thread of its own waits, hashes files and stores, so the loop never does.

The computation is a task that belongs to no caller, so cancelling a caller leaves it running.
"""

import asyncio
import concurrent.futures
import contextvars
import threading
from collections.abc import Awaitable, Callable
from typing import Any

from . import _native
from ._computation import Computation

_LOOP_CHECK_SECONDS = 0.1

# The fetch that is under way for each loop and key. Later callers wait for it without a thread.
_leaders: dict[object, "asyncio.Future[Any]"] = {}
_tasks: set["asyncio.Task[Any]"] = set()  # a loop holds its tasks only weakly


class _Fetch:
    def __init__(self, request: _native.Request, compute: Callable[[], Awaitable[Any]]) -> None:
        self._request, self._compute = request, compute
        self._computation = Computation(request)
        self._loop = asyncio.get_running_loop()
        self._context = contextvars.copy_context()
        self._computed: concurrent.futures.Future[Any] = concurrent.futures.Future()
        self.result: asyncio.Future[Any] = self._loop.create_future()
        # The caller may be gone, and an exception that nobody takes would be logged.
        self.result.add_done_callback(lambda done: done.cancelled() or done.exception())

    def start(self, forces: bool) -> None:
        run = _native.Tap(self._run)
        thread = threading.Thread(
            target=self._context.copy().run, args=(run, forces), name="sekali", daemon=True
        )
        _native.Tap(thread.start)()

    def _run(self, forces: bool) -> None:
        try:
            hit = self._request.begin(forces)
            self._tell(self.result.set_result, hit[0] if hit else self._own())
        except asyncio.CancelledError:
            self._request.abandon()
            self._tell(self.result.cancel, None)
        except BaseException as error:
            self._request.abandon()
            self._tell(self.result.set_exception, error)

    def _tell(self, method: Callable[[Any], object], outcome: object) -> None:
        try:
            self._loop.call_soon_threadsafe(method, outcome)
        except RuntimeError:
            pass  # the loop has closed, so nobody waits

    def _own(self) -> Any:
        self._loop.call_soon_threadsafe(self._spawn, context=self._context)
        while not concurrent.futures.wait([self._computed], _LOOP_CHECK_SECONDS).done:
            if self._loop.is_closed():
                raise asyncio.CancelledError
        if error := self._computed.exception():
            if stale := self._computation.fail(error):
                return stale[0]
            raise error
        value = self._computed.result()
        self._computation.store()
        return value

    def _spawn(self) -> None:
        task = self._loop.create_task(self._watch())
        _tasks.add(task)
        task.add_done_callback(self._take_outcome)

    async def _watch(self) -> Any:
        self._computation.start()
        try:
            value = await self._compute()
        finally:
            _native.Tap(self._computation.stop)()
        _native.Tap(self._computation.judge)(value)
        return value

    def _take_outcome(self, task: "asyncio.Task[Any]") -> None:
        _tasks.discard(task)
        try:
            self._computed.set_result(task.result())
        except BaseException as error:
            self._computed.set_exception(error)


async def fetch(
    request: _native.Request, compute: Callable[[], Awaitable[Any]], forces: bool = False
) -> Any:
    hit = None if forces else request.try_now()
    if hit:
        return hit[0]
    identity = None if forces or request.heir else request.identity()
    slot = asyncio.get_running_loop(), identity
    if leader := _leaders.get(slot):
        await asyncio.wait([leader], timeout=request.wait_ms / 1000)
        if hit := request.try_now():
            return hit[0]
    own = _Fetch(request, compute)
    try:
        own.start(forces)
    except RuntimeError:  # no more threads
        return await compute()
    if identity and _leaders.setdefault(slot, own.result) is own.result:
        own.result.add_done_callback(lambda _: _leaders.pop(slot))
    value = await asyncio.shield(own.result)
    request.warn()
    return value
