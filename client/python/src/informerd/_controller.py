"""The blocking controller loop.

One thread reads the stream and a pool runs the handlers. Both report to an inbox, and the thread in
`run` alone decides what happens next, so there is no lock on which a signal handler could deadlock.
"""

from __future__ import annotations

import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

import grpc

from ._client import Client
from ._errors import Error, UnavailableError, error_of
from ._items import Item, RequeueAfter, current_item, failed, succeeded
from ._pool import DaemonPool
from ._worker import FLUSH_SECONDS, GRACE_SECONDS, Message, Session, Worker
from .v1.queue_pb2 import Done, WorkRequest, WorkResponse


class Controller(Worker[Client, RequeueAfter | None]):
    """Calls `reconcile` for each key of a work queue, on up to `concurrency` threads.

    A handler returns None or `RequeueAfter`. An exception is a retry with backoff, unless it is a
    `TerminalError`. Processes that use one queue name share its keys.

    With `single_active`, one of those processes works, and the others stand by, whatever their
    definitions. With that or a `lease`, `on_leading` is called with True before the first item, and
    with False when the lead ends. The controller waits for it, so keep it short.

    An item that takes longer than `item_timeout` is cancelled, and counts as failed. With
    `debounce`, a changed key waits until it has had no change for that long.
    """

    _inbox: SimpleQueue[Message] | None = None

    def run(self) -> None:
        """Works until `stop`, and joins again whenever the sidecar or the lease is lost. On the
        main thread, the first SIGTERM or SIGINT calls `stop`. Raises any error that a retry would
        not fix."""
        self._begin_run()
        with stop_on_signal(self.stop):
            while not self._connection.closed:
                inbox = self._inbox = SimpleQueue()
                if self._stopping:
                    return
                error = self._session(inbox)
                if error is None or self._stopping or self._connection.closed:
                    return
                while not inbox.empty():  # Outcomes of cancelled handlers.
                    inbox.get()
                if not self._stopping:
                    with suppress(Empty):
                        inbox.get(timeout=self._retry.after_stream(error))

    def stop(self) -> None:
        """Starts no new item. `run` returns once those in flight are done and reported."""
        self._stopping = True
        if self._inbox is not None:
            self._inbox.put(None)

    def _session(self, inbox: SimpleQueue[Message]) -> Error | None:
        """Serves one stream until it fails or we stop. Only with `item_timeout` can a handler
        outlive this call."""
        outbox: SimpleQueue[WorkRequest | None] = SimpleQueue()
        pool = DaemonPool(self._join.concurrency, "informerd-worker")
        session = Session(self, outbox.put, partial(self._start, pool, inbox))
        call = self._connection.call("Work", iter(outbox.get, None))
        reader = threading.Thread(target=_read, args=(call, inbox), daemon=True)
        reader.start()
        try:
            while not session.is_over:
                message = inbox.get()
                if isinstance(message, Error):
                    return message
                if isinstance(message, Done):
                    session.report(message)
                elif isinstance(message, WorkResponse):
                    if session.accept(message):
                        self._set_leading(True)
                    session.serve(message)
            self._set_leading(False)  # First, since the next worker leads once the stream closes.
            outbox.put(None)
            reader.join(FLUSH_SECONDS)
            return session.refusal
        finally:
            handlers = session.cancel_all()
            call.cancel()  # Before the half-close, which would pass for a clean stop.
            outbox.put(None)
            pool.close()
            wait(handlers, GRACE_SECONDS)
            self._set_leading(False)
            wait(handlers, self._rest_of_wait)
            session.abandon()

    def _set_leading(self, leading: bool) -> None:
        if self._note_leading(leading) and self._on_leading:
            try:
                self._on_leading(leading)
            except Exception:
                self._callback_failed()

    def _start(self, pool: DaemonPool, inbox: SimpleQueue[Message], item: Item) -> Future[None]:
        return pool.submit(partial(self._handle, item, inbox))

    def _handle(self, item: Item, inbox: SimpleQueue[Message]) -> None:
        current_item.set(item)
        try:
            inbox.put(succeeded(item, self._reconcile(item)))
        except BaseException as error:  # Even SystemExit: an item with no outcome is held for ever.
            inbox.put(failed(item, error))


def _read(call: Any, inbox: SimpleQueue[Message]) -> None:
    try:
        for response in call:
            inbox.put(response)
        inbox.put(UnavailableError("the stream ended"))
    except grpc.RpcError as failure:
        inbox.put(error_of(failure))


@contextmanager
def stop_on_signal(stop: Callable[[], object]) -> Iterator[None]:
    """Calls `stop` on the first SIGTERM or SIGINT, unless the program has a handler of its own for
    it."""
    taken: dict[int, Any] = {}

    def restore() -> None:
        for number, handler in taken.items():
            signal.signal(number, handler)

    def on_signal(*_: object) -> None:
        restore()
        stop()

    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGTERM, signal.SIGINT):
            if signal.getsignal(number) in (signal.SIG_DFL, signal.default_int_handler):
                taken[number] = signal.signal(number, on_signal)
    try:
        yield
    finally:
        restore()
