"""The asyncio controller loop.

One task reads the stream and one runs each handler. All report to an inbox, and the task in `run`
alone decides what happens next.
"""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Awaitable
from contextlib import suppress
from typing import Any

import grpc

from .._controller import Message
from .._errors import Error, UnavailableError, error_of
from .._items import Item, RequeueAfter, failed, succeeded
from .._join import FLUSH_SECONDS, Worker
from ..v1.queue_pb2 import WorkRequest
from ._client import Client


class Controller(Worker[Client, Awaitable[RequeueAfter | None]]):
    """As `informerd.Controller`, with a task for each item, which is cancelled if the item goes
    back to the queue. It handles no signals: pass `stop` to `loop.add_signal_handler`."""

    _inbox: asyncio.Queue[Message] | None = None

    async def run(self) -> None:
        """Works until `stop`, and joins again whenever the sidecar or the lease is lost. Raises any
        error that a retry would not fix. Cancelling it cancels the handlers."""
        while not self._stopping and not self._connection.closed:
            inbox = self._inbox = asyncio.Queue()
            error = await self._session(inbox)
            if error is None or self._stopping or self._connection.closed:
                return
            delay = self._retry.after_stream(error)
            inbox = self._inbox = asyncio.Queue()
            with suppress(TimeoutError):
                await asyncio.wait_for(inbox.get(), delay)

    def stop(self) -> None:
        """Starts no new item. `run` returns once those in flight are done and reported."""
        self._stopping = True
        if self._inbox is not None:
            self._inbox.put_nowait(None)

    async def _session(self, inbox: asyncio.Queue[Message]) -> Error | None:
        """Serves one stream until it fails or we stop. No handler outlives this call."""
        outbox: asyncio.Queue[WorkRequest | None] = asyncio.Queue()
        outbox.put_nowait(self._join)
        call = self._connection.call("Work", _drain(outbox))
        reader = asyncio.create_task(_read(call, inbox))
        running: dict[int, tuple[Item, asyncio.Task[None]]] = {}
        try:
            while running or not self._stopping:
                message = await inbox.get()
                if isinstance(message, Error):
                    return message
                if isinstance(message, WorkRequest):
                    del running[message.done.id]
                    outbox.put_nowait(message)
                elif message is not None and not self._stopping:
                    self._retry.accepted()
                    for raw in message.items:
                        item = Item(raw)
                        running[raw.id] = item, asyncio.create_task(self._handle(item, inbox))
            outbox.put_nowait(None)
            await asyncio.wait([reader], timeout=FLUSH_SECONDS)
            return None
        finally:
            for item, task in running.values():
                item.cancelled.set()
                task.cancel()
            outbox.put_nowait(None)
            call.cancel()
            await asyncio.wait([reader, *(task for _, task in running.values())])

    async def _handle(self, item: Item, inbox: asyncio.Queue[Message]) -> None:
        try:
            inbox.put_nowait(succeeded(item, await self._reconcile(item)))
        except (Exception, asyncio.CancelledError) as error:
            # A handler can raise a CancelledError that the controller did not cause. Its item still
            # needs an outcome.
            inbox.put_nowait(failed(item, error))


async def _drain(outbox: asyncio.Queue[WorkRequest | None]) -> AsyncIterator[WorkRequest]:
    while (request := await outbox.get()) is not None:
        yield request


async def _read(call: Any, inbox: asyncio.Queue[Message]) -> None:
    error: Error = UnavailableError("the stream ended")
    try:
        async for response in call:
            inbox.put_nowait(response)
    except grpc.RpcError as failure:
        error = error_of(failure)
    finally:
        inbox.put_nowait(error)
