"""The blocking watch and live count, and the informer that runs a watch on a thread."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

import grpc

from ._counts import Count
from ._errors import CancelledError, Error, UnavailableError, error_of
from ._log import log
from ._objects import Event
from ._tracking import AnyCursor, Tracker

if TYPE_CHECKING:
    from ._client import Client  # noqa: F401

_T = TypeVar("_T")


class _Reconnecting(Generic[_T]):
    """Iterates over what a cursor makes of one stream after another."""

    def __init__(self, cursor: AnyCursor[_T]) -> None:
        self._cursor = cursor
        self._closed = threading.Event()
        self._call: Any = None
        self._events = self._run()

    def close(self) -> None:
        """Ends the iteration, from any thread."""
        self._closed.set()
        if self._call is not None:
            self._call.cancel()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> _T:
        if self._closed.is_set():
            raise StopIteration
        return next(self._events)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run(self) -> Iterator[_T]:
        while True:
            error: Error = UnavailableError("the stream ended")
            try:
                self._call = self._cursor.open()
                if self._closed.is_set():  # `close` may have missed this call.
                    self._call.cancel()
                for response in self._call:
                    yield from self._cursor.events(response)
            except grpc.RpcError as failure:
                error = error_of(failure)
            except CancelledError:
                return
            except Error:
                self.close()  # The cursor has refused a stream that is still open.
                raise
            if self._closed.is_set() or self._cursor.connection.closed:
                return
            delay = self._cursor.ended(error)
            yield from self._cursor.loss()
            if self._closed.wait(delay):
                return


class Watch(_Reconnecting[Event]):
    """An iterator of events that reconnects and resumes. It ends when it or its client is closed.

    After a RESET comes a snapshot that replaces all you knew. `Informer` works that out for you.
    """


class LiveCount(_Reconnecting[Count]):
    """An iterator of whole counts: the first, and then one whenever the count or its `stale` has
    changed. It reconnects, and ends when it or its client is closed."""


class Informer(Tracker["Client"]):
    """Calls handlers for each add, update and delete in a resource, one at a time, on its own
    thread.

    It runs within its `with` block, and outlasts restarts of the sidecar. `on_add(new)`,
    `on_update(old, new)` and `on_delete(old, reason)` are optional. An `old` has no body if the
    change was found by comparing a new snapshot, or in an update without `with_old`. An exception
    in a handler is logged, and the informer goes on.

    After the first sync, `on_stale(True)` says that changes may be missing, because the sidecar is
    out of reach or out of touch with the apiserver. `on_stale(False)` follows once the handlers
    have caught up.
    """

    def __enter__(self) -> Self:
        self._enter()
        self._watch = Watch(self._cursor)
        self._first_sync: Future[None] = Future()
        self._end: Future[None] = Future()
        self._thread = threading.Thread(target=self._run, name="informerd-informer", daemon=True)
        self._thread.start()
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        self.stop()
        self._thread.join()
        if kind is None and not self._reported:
            self._end.result()  # A failure that nobody waited for must not pass unseen.

    def wait_for_sync(self, timeout: float | None = None) -> None:
        """Returns once the handlers have seen the first snapshot. Raises the error that ended the
        informer before that, or `TimeoutError`."""
        self._check_entered()
        self._await(self._first_sync, timeout)

    def wait(self, timeout: float | None = None) -> None:
        """Returns once it is stopped. Raises the error that ended it, or `TimeoutError`."""
        self._check_entered()
        self._await(self._end, timeout)

    def stop(self) -> None:
        """Starts no more handlers. Call it from any thread, or from a handler."""
        self._check_entered()
        self._watch.close()

    def _await(self, outcome: Future[None], timeout: float | None) -> None:
        if error := outcome.exception(timeout):
            self._reported = True
            raise error

    def _handle(self, event: Event) -> bool:
        """False if a stop kept a handler from running."""
        for call in self._calls(event):
            if self._watch._closed.is_set():
                return False
            try:
                call()
            except Exception:
                self._handler_failed()
        return True

    def _run(self) -> None:
        try:
            for event in self._watch:
                if self._handle(event) and event.type == "SYNCED" and not self._synced:
                    self._synced = True
                    self._first_sync.set_result(None)
        except BaseException as error:
            log.error("the informer of %s ended: %s", self._resource, error)
            self._end.set_exception(error)
        else:
            self._end.set_result(None)
        self._cursor.state = None
        if not self._synced:
            cause = self._end.exception() or CancelledError("the informer stopped before it synced")
            self._first_sync.set_exception(cause)
