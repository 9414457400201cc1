"""The blocking controller loop.

One thread reads the stream and a pool runs the handlers. Both report to an inbox, and the thread in
`run` alone decides what happens next, so there is no lock on which a signal handler could deadlock.
"""

from __future__ import annotations

import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import Any, TypeAlias

import grpc

from ._client import Client
from ._errors import Error, UnavailableError, error_of
from ._items import Item, RequeueAfter, current_item, failed, succeeded
from ._join import FLUSH_SECONDS, Worker
from .v1.queue_pb2 import WorkRequest, WorkResponse

# Items, a handler's outcome, the end of the stream, or None to make `run` check `_stopping`.
Message: TypeAlias = WorkResponse | WorkRequest | Error | None


class Controller(Worker[Client, RequeueAfter | None]):
    """Calls `reconcile` for each key of a work queue, on up to `concurrency` threads.

    A handler returns None or `RequeueAfter`. An exception is a retry with backoff, unless it is a
    `TerminalError`. Processes that use one queue name share its keys.
    """

    _inbox: SimpleQueue[Message] | None = None

    def run(self) -> None:
        """Works until `stop`, and joins again whenever the sidecar or the lease is lost. On the
        main thread, the first SIGTERM or SIGINT calls `stop`. Raises any error that a retry would
        not fix."""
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
        """Serves one stream until it fails or we stop. No handler outlives this call."""
        outbox: SimpleQueue[WorkRequest | None] = SimpleQueue()
        outbox.put(self._join)
        call = self._connection.call("Work", iter(outbox.get, None))
        reader = threading.Thread(target=_read, args=(call, inbox), daemon=True)
        reader.start()
        running: dict[int, Item] = {}
        with ThreadPoolExecutor(self._join.join.concurrency, "informerd-worker") as pool:
            try:
                while running or not self._stopping:
                    message = inbox.get()
                    if isinstance(message, Error):
                        return message
                    if isinstance(message, WorkRequest):
                        del running[message.done.id]
                        outbox.put(message)
                    elif message is not None and not self._stopping:
                        self._retry.accepted()
                        for raw in message.items:
                            item = running[raw.id] = Item(raw)
                            pool.submit(self._handle, item, inbox)
                outbox.put(None)
                reader.join(FLUSH_SECONDS)
                return None
            finally:
                for item in running.values():
                    item.cancelled.set()
                outbox.put(None)
                call.cancel()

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
