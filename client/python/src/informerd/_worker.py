"""The logic of a controller, with no I/O, for both the blocking and the asyncio API.

`Worker` holds a controller's options and what outlasts a stream. `Session` holds the state of one
stream, and decides what each message on it leads to.
"""

from __future__ import annotations

import uuid
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Generic, TypeAlias, TypeVar

from ._confirm import ExpressionWarning
from ._connection import AnyClient
from ._errors import Error, server_too_old
from ._items import Item, to_retry
from ._join import (
    Backoff,
    Lease,
    Source,
    SourceMapping,
    backoff_message,
    mapping_message,
    source_message,
)
from ._log import log
from ._requests import Seconds, duration
from ._retry import Retry
from .v1.queue_pb2 import Done, Join, WorkRequest, WorkResponse

_C = TypeVar("_C", bound=AnyClient)
_R = TypeVar("_R")

Message: TypeAlias = WorkResponse | Done | Error | None
"""A response, a handler's outcome, the end of the stream, or None to have `_stopping` checked."""

FLUSH_SECONDS = 5.0
"""How long a stopping controller waits for the sidecar to take its last outcomes."""

GRACE_SECONDS = 2.0
"""How long cancelled handlers may delay `on_leading(False)`. A lost Lease is free after 5 s."""

_ABANDON_SECONDS = 5.0
"""How long a controller with `item_timeout` waits for cancelled handlers in all."""


@dataclass(frozen=True, slots=True)
class Handler:
    """One call of `reconcile`."""

    item: Item
    future: Any
    """A `concurrent.futures.Future` or an `asyncio.Task`, which is done once the call has ended."""

    def cancel(self) -> None:
        # A second cancellation would interrupt a task's cleanup after the first.
        if not self.item.cancelled.is_set():
            self.item.cancelled.set()
            self.future.cancel()


class Worker(Generic[_C, _R]):
    """What both controllers share."""

    def __init__(
        self,
        client: _C,
        queue: str,
        reconcile: Callable[[Item], _R],
        *,
        primary: Source | str,
        owns: Sequence[Source | str] = (),
        watches: Sequence[SourceMapping] = (),
        concurrency: int = 1,
        resync_period: Seconds | None = None,
        lease: Lease | None = None,
        single_active: bool = False,
        item_timeout: Seconds | None = None,
        debounce: Seconds | None = None,
        backoff: Backoff | None = None,
        on_leading: Callable[[bool], object] | None = None,
    ) -> None:
        if concurrency < 1:
            raise ValueError(f"concurrency must be at least 1, not {concurrency}")
        self._join = Join(
            queue=queue,
            primary=source_message(primary),
            owns=map(source_message, [owns] if isinstance(owns, str) else owns),
            watches=map(mapping_message, watches),
            concurrency=concurrency,
            resync_period=None if resync_period is None else duration(resync_period),
            lease=None if lease is None else asdict(lease),
            single_active=single_active,
            item_timeout=duration(item_timeout) if item_timeout else None,
            debounce=duration(debounce) if debounce else None,
            backoff=None if backoff is None else backoff_message(backoff),
        )
        self._connection = client._connection
        self._reconcile = reconcile
        self._on_leading = on_leading
        self._retry = Retry(self._connection, f"queue {queue}")
        self._warning = ExpressionWarning(f"queue {queue}")
        self._stopping = False
        self._leading = False
        # Handlers of earlier streams that ignored their cancellation, by namespace and name.
        self._abandoned: dict[tuple[str, str], Handler] = {}
        # What is left of the wait for cancelled handlers after the grace. None means no limit.
        self._rest_of_wait = _ABANDON_SECONDS - GRACE_SECONDS if item_timeout else None

    def _begin_run(self) -> None:
        self._join.worker_id = str(uuid.uuid4())

    def _note_leading(self, leading: bool) -> bool:
        """Logs a change of leadership, and says whether this was one."""
        if leading == self._leading:
            return False
        self._leading = leading
        log.info("queue %s: %s leading", self._join.queue, "started" if leading else "stopped")
        return True

    def _callback_failed(self) -> None:
        log.exception("queue %s: on_leading failed", self._join.queue)


class Session:
    """One Work stream. It sends requests with `send`, and `start` makes a `Handler.future`."""

    def __init__(
        self,
        worker: Worker[Any, Any],
        send: Callable[[WorkRequest], None],
        start: Callable[[Item], Any],
    ) -> None:
        self.running: dict[int, Handler] = {}
        self.refusal: Error | None = None
        """Set if the sidecar ignored an option. The stream is then to be closed."""
        self._worker = worker
        self._join = worker._join
        self._send = send
        self._start = start
        self._accepted = False
        send(WorkRequest(join=self._join))

    @property
    def is_over(self) -> bool:
        """Whether it is time to close the stream."""
        return self.refusal is not None or (self._worker._stopping and not self.running)

    def accept(self, response: WorkResponse) -> bool:
        """Checks a response before `serve` gets it, and says whether it shows that we lead."""
        self._worker._retry.accepted()
        self._worker._warning.report(response.expression_error)
        if not self._accepted:
            self._accepted = True
            self.refusal = _ignored_options(self._join, response)
        if self.refusal or self._worker._stopping:
            return False
        has_leader = self._join.single_active or self._join.HasField("lease")
        # An older sidecar never says `leading`, but it sends items only while it holds the Lease.
        return has_leader and (response.leading or bool(response.items))

    def serve(self, response: WorkResponse) -> None:
        """Starts and cancels handlers."""
        if not self.refusal and not self._worker._stopping:
            for raw in response.items:
                self._begin(Item(raw))
        for item_id in response.cancel:
            if handler := self.running.get(item_id):  # The cancel may have crossed our `done`.
                item = handler.item
                log.warning("attempt %d at %s overran item_timeout", item.attempt, item)
                handler.cancel()

    def report(self, done: Done) -> None:
        """Sends the outcome of a handler that has ended."""
        item = self.running.pop(done.id).item
        if item.cancelled.is_set():
            done = to_retry(item, "the handler overran item_timeout, and was cancelled")
        self._send(WorkRequest(done=done))

    def cancel_all(self) -> list[Any]:
        """Cancels the handlers of a stream that has ended, and returns their futures."""
        for handler in self.running.values():
            handler.cancel()
        return [handler.future for handler in self.running.values()]

    def abandon(self) -> None:
        """Remembers the handlers that still run, so that their keys get no second one."""
        handlers = [*self._worker._abandoned.values(), *self.running.values()]
        self._worker._abandoned = {_key(h.item): h for h in handlers if not h.future.done()}
        for handler in self.running.values():
            if not handler.future.done():
                log.warning("the handler of %s was cancelled, and still runs", handler.item)

    def _begin(self, item: Item) -> None:
        earlier = self._worker._abandoned.get(_key(item))
        if earlier and not earlier.future.done():
            why = "an earlier handler for this key is still running"
            log.error("attempt %d at %s failed: %s", item.attempt, item, why)
            self._send(WorkRequest(done=to_retry(item, why)))
        else:
            self.running[item._id] = Handler(item, self._start(item))


def _key(item: Item) -> tuple[str, str]:
    return item.namespace, item.name


def _ignored_options(join: Join, first: WorkResponse) -> Error | None:
    ignored = []
    if join.single_active and not first.accepted.single_active:
        ignored.append("single_active")
    if join.HasField("item_timeout") and not first.accepted.item_timeout:
        ignored.append("item_timeout")
    if not first.accepted.expressions:
        sources = [join.primary, *join.owns, *(mapping.source for mapping in join.watches)]
        if any(source.filter for source in sources):
            ignored.append("filter")
        if any(source.changed_when for source in sources):
            ignored.append("changed_when")
    return server_too_old(" and ".join(ignored)) if ignored else None
