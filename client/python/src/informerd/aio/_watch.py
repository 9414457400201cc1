"""The asyncio watch and live count, and the informer that runs a watch in a task."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

import grpc

from .._connection import Connection
from .._counts import Count
from .._errors import CancelledError, Error, UnavailableError, error_of
from .._log import log
from .._objects import Event
from .._tracking import AnyCursor, Tracker

if TYPE_CHECKING:
    from ._client import Client  # noqa: F401

_T = TypeVar("_T")


def task_is_cancelled() -> bool:
    """Whether the current task itself is cancelled. `asyncio.CancelledError` does not prove that:
    gRPC also raises it when only a call was cancelled."""
    task = asyncio.current_task()
    return task is not None and task.cancelling() > 0


def closed_under_us(connection: Connection) -> bool:
    return connection.closed and not task_is_cancelled()


async def call_handler(handler: Callable[[], object], on_failure: Callable[[], None]) -> None:
    """Calls a function or a coroutine function, and `on_failure` if it raises."""
    try:
        if inspect.isawaitable(result := handler()):
            await result
    except asyncio.CancelledError:
        # A handler can raise a CancelledError although this task was not cancelled.
        if task_is_cancelled():
            raise
        on_failure()
    except Exception:
        on_failure()


class _Reconnecting(Generic[_T]):
    """Iterates over what a cursor makes of one stream after another."""

    def __init__(self, cursor: AnyCursor[_T]) -> None:
        self._cursor = cursor
        self._closed = asyncio.Event()
        self._call: Any = None
        self._events = self._run()

    def close(self) -> None:
        """Ends the iteration, from any task."""
        self._closed.set()
        if self._call is not None:
            self._call.cancel()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> _T:
        if self._closed.is_set():
            raise StopAsyncIteration
        return await anext(self._events)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    async def _run(self) -> AsyncGenerator[_T]:
        while not self._closed.is_set() and not self._cursor.connection.closed:
            error: Error = UnavailableError("the stream ended")
            self._call = self._cursor.open()
            try:
                async for response in self._call:
                    for event in self._cursor.events(response):
                        yield event
            except grpc.RpcError as failure:
                error = error_of(failure)
            except asyncio.CancelledError:
                if task_is_cancelled():
                    raise
            finally:
                self._call.cancel()
            if not self._closed.is_set() and not self._cursor.connection.closed:
                delay = self._cursor.ended(error)
                for event in self._cursor.loss():
                    yield event
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._closed.wait(), delay)


class Watch(_Reconnecting[Event]):
    """As `informerd.Watch`, for `async with` and `async for`."""


class LiveCount(_Reconnecting[Count]):
    """As `informerd.LiveCount`, for `async with` and `async for`."""


class Informer(Tracker["Client"]):
    """As `informerd.Informer`, for `async with`. A handler may be a coroutine function."""

    async def __aenter__(self) -> Self:
        self._enter()
        self._watch = Watch(self._cursor)
        self._settled = asyncio.Event()
        self._task = asyncio.create_task(self._run(), name="informerd-informer")
        self._task.add_done_callback(lambda _: self._settled.set())
        return self

    async def __aexit__(self, kind: object, *_: object) -> None:
        self.stop()
        if kind is not None:
            self._task.cancel()
        (outcome,) = await asyncio.gather(self._task, return_exceptions=True)
        if kind is None and not self._reported and outcome is not None:
            raise outcome  # A failure that nobody waited for must not pass unseen.

    async def wait_for_sync(self) -> None:
        """Returns once the handlers have seen the first snapshot. Raises the error that ended the
        informer before that."""
        self._check_entered()
        await self._settled.wait()
        if not self._synced:
            await self.wait()
            raise CancelledError("the informer stopped before it synced")

    async def wait(self) -> None:
        """Returns once the informer is stopped. Raises the error that ended it."""
        self._check_entered()
        await asyncio.wait([self._task])
        self._reported = True
        self._task.result()

    def stop(self) -> None:
        """Starts no more handlers."""
        self._check_entered()
        self._watch.close()

    async def _handle(self, event: Event) -> bool:
        """False if a stop kept a handler from running."""
        for call in self._calls(event):
            if self._watch._closed.is_set():
                return False
            await call_handler(call, self._handler_failed)
        return True

    async def _run(self) -> None:
        try:
            async for event in self._watch:
                if await self._handle(event) and event.type == "SYNCED":
                    self._synced = True
                    self._settled.set()
        except Error as error:
            log.error("the informer of %s ended: %s", self._resource, error)
            raise
        finally:
            self._cursor.state = None
