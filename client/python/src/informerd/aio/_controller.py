"""The asyncio controller loop.

One task reads the stream and one runs each handler. All report to an inbox, and the task in `run`
alone decides what happens next.
"""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Awaitable
from contextlib import suppress
from functools import partial
from typing import Any

import grpc

from .._errors import Error, UnavailableError, error_of
from .._items import Item, RequeueAfter, failed, succeeded
from .._worker import FLUSH_SECONDS, GRACE_SECONDS, Message, Session, Worker
from ..v1.queue_pb2 import Done, WorkRequest, WorkResponse
from ._client import Client
from ._watch import call_handler


class Controller(Worker[Client, Awaitable[RequeueAfter | None]]):
    """As `informerd.Controller`, with a task for each item, which is cancelled along with the
    item. `on_leading` may be a coroutine function. It handles no signals: pass `stop` to
    `loop.add_signal_handler`."""

    _inbox: asyncio.Queue[Message] | None = None

    async def run(self) -> None:
        """Works until `stop`, and joins again whenever the sidecar or the lease is lost. Raises any
        error that a retry would not fix. Cancelling it cancels the handlers."""
        self._begin_run()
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
        """Serves one stream until it fails or we stop. Only with `item_timeout` can a handler
        outlive this call."""
        outbox: asyncio.Queue[WorkRequest | None] = asyncio.Queue()
        session = Session(self, outbox.put_nowait, partial(self._start, inbox))
        call = self._connection.call("Work", _drain(outbox))
        reader = asyncio.create_task(_read(call, inbox))
        try:
            while not session.is_over:
                message = await inbox.get()
                if isinstance(message, Error):
                    return message
                if isinstance(message, Done):
                    session.report(message)
                elif isinstance(message, WorkResponse):
                    if session.accept(message):
                        await self._set_leading(True)
                    session.serve(message)
            # First, since the next worker leads once the stream closes.
            await self._set_leading(False)
            outbox.put_nowait(None)
            await asyncio.wait([reader], timeout=FLUSH_SECONDS)
            return session.refusal
        finally:
            tasks = [reader, *session.cancel_all()]
            call.cancel()
            outbox.put_nowait(None)
            try:
                await asyncio.wait(tasks, timeout=GRACE_SECONDS)
                await self._set_leading(False)
                await asyncio.wait(tasks, timeout=self._rest_of_wait)
            finally:
                session.abandon()

    async def _set_leading(self, leading: bool) -> None:
        if self._note_leading(leading) and self._on_leading:
            await call_handler(partial(self._on_leading, leading), self._callback_failed)

    def _start(self, inbox: asyncio.Queue[Message], item: Item) -> asyncio.Task[Done]:
        def report(task: asyncio.Task[Done]) -> None:
            try:
                inbox.put_nowait(task.result())
            except BaseException as error:
                # This includes a CancelledError that the controller did not cause, and that of a
                # task which never began. An item with no outcome would be held for ever.
                inbox.put_nowait(failed(item, error))

        task = asyncio.create_task(self._handle(item))
        task.add_done_callback(report)
        return task

    async def _handle(self, item: Item) -> Done:
        try:
            return succeeded(item, await self._reconcile(item))
        except Exception as error:  # Logged here, within the handler's context variables.
            return failed(item, error)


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
