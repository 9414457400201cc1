"""The logic of watches and informers, with no I/O, for both the blocking and the asyncio API.

`Cursor` keeps a watch's place across streams. `Tracker` turns its events into adds, updates and
deletes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, Generic, Protocol, TypeVar, Unpack

from ._confirm import ExpressionWarning, check_confirmed
from ._connection import AnyClient, Connection
from ._errors import Error
from ._log import log
from ._objects import DeleteReason, Event, Object, State, enum_names, state_of
from ._requests import WatchOptions, fields_of
from ._retry import Retry
from .v1 import cache_pb2, object_pb2

_TYPES = enum_names(cache_pb2.Event.Type)
_DELETE_REASONS = enum_names(cache_pb2.Event.DeleteReason)

# Tells an informer that its stream has ended.
_LOST = Event("BOOKMARK", state_of(object_pb2.State(stale=True)))

_C = TypeVar("_C", bound=AnyClient)
_T_co = TypeVar("_T_co", covariant=True)


class AnyCursor(Protocol[_T_co]):
    """What a stream that reconnects needs of a `Cursor` or a `CountCursor`."""

    connection: Connection

    def open(self) -> Any: ...
    def events(self, response: Any) -> Iterator[_T_co]: ...
    def ended(self, error: Error) -> float: ...
    def loss(self) -> Iterator[_T_co]: ...


class Cursor:
    """Joins successive Watch streams into one sequence of events that obeys the contract.

    A stream that has to start afresh after events were delivered is announced with a RESET.
    """

    def __init__(
        self,
        connection: Connection,
        resource: str,
        options: Mapping[str, Any],
        resume_token: str = "",
        *,
        for_informer: bool = False,
    ) -> None:
        self.connection = connection
        self.state: State | None = None
        """None while there is no stream."""
        self._request = cache_pb2.WatchRequest(
            resource=resource, resume_token=resume_token, **fields_of(options)
        )
        self._retry = Retry(connection, f"watch of {resource}")
        self._warning = ExpressionWarning(f"watch of {resource}")
        self._for_informer = for_informer
        self._patient = for_informer
        self._delivered = self._owes_reset = False
        self._awaits_confirmation = False  # Of the options, by the stream's first message.

    def open(self) -> Any:
        self._owes_reset = self._delivered and not self._request.resume_token
        self._awaits_confirmation = True
        return self.connection.call("Watch", self._request)

    def events(self, response: cache_pb2.WatchResponse) -> Iterator[Event]:
        state = state_of(response.state)
        if self._awaits_confirmation:
            check_confirmed(self._request, state)
        self._awaits_confirmation = False
        self._retry.accepted()
        self._patient = True
        self._warning.observe(state)
        if state.stale and not (self.state and self.state.stale):
            log.warning("watch of %s is stale: %s", self._request.resource, state.message)
        self.state = state
        if self._owes_reset:
            self._owes_reset = False
            yield Event("RESET", state)
        token = response.resume_token
        known = [raw for raw in response.events if raw.type in _TYPES]
        count = len(known)
        for position, raw in enumerate(known, 1):
            event = Event(_TYPES[raw.type], state)
            if raw.HasField("object"):
                event.object = Object(raw.object)
            if raw.HasField("old_object"):
                event.old_object = Object(raw.old_object)
            event.delete_reason = _DELETE_REASONS.get(raw.delete_reason)
            if event.type == "RESET":
                self._request.resume_token = ""
            elif event.type == "SYNCED":
                # The start is over. A later stream must open even while the apiserver is away.
                self._request.consistent = False
            if position == count:
                event.resume_token = token
            self._delivered, self._request.skip_initial = True, False
            yield event
        if not count:
            yield Event("BOOKMARK", state, resume_token=token)
        if token:
            self._request.resume_token = token

    def ended(self, error: Error) -> float:
        """The wait before the next stream. Raises any error that a retry would not fix, and also
        the sidecar's UNAVAILABLE for the first stream, unless this is for an informer. That is how
        a caller learns that `max_staleness`, `min_resource_version` or `consistent` was not met."""
        self.state = None
        if error.code == "UNAVAILABLE" and error.reason and not self._patient:
            raise error
        return self._retry.after_stream(error)

    def loss(self) -> Iterator[Event]:
        """What to deliver between two streams. A raw watch has only the sidecar's own events."""
        if self._for_informer:
            yield _LOST


class Tracker(Generic[_C]):
    """What both informers share. It knows each object's key, UID and version, and no body."""

    def __init__(
        self,
        client: _C,
        resource: str,
        *,
        on_add: Callable[[Object], object] | None = None,
        on_update: Callable[[Object, Object], object] | None = None,
        on_delete: Callable[[Object, DeleteReason], object] | None = None,
        on_stale: Callable[[bool], object] | None = None,
        **options: Unpack[WatchOptions],
    ) -> None:
        # The first snapshot is read even when the handlers skip it, or a later one could not
        # show which of those objects are gone.
        self._quiet = options.pop("skip_initial", False)
        self._cursor = Cursor(client._connection, resource, options, for_informer=True)
        self._resource = resource
        self._on_add = on_add
        self._on_update = on_update
        self._on_delete = on_delete
        self._on_stale = on_stale
        self._stale = False  # What `on_stale` was last told.
        self._catching_up = True  # A SYNCED is due.
        self._known: dict[str, str] = {}  # "namespace/name" to "uid version": two strings, not six.
        self._unseen: set[str] = set()  # Known keys that the snapshot under way has not shown.
        self._entered = self._synced = False
        self._reported = False  # A wait has raised the error that ended the informer.

    @property
    def state(self) -> State | None:
        """How current the handlers' view is. None while the sidecar is out of reach."""
        return self._cursor.state

    def _enter(self) -> None:
        if self._entered:
            raise RuntimeError("an informer runs only once")
        self._entered = True

    def _check_entered(self) -> None:
        if not self._entered:
            raise RuntimeError("the informer has not started: it runs within its `with` block")

    def _calls(self, event: Event) -> list[Callable[[], object]]:
        """Applies an event, and returns the handler calls that it amounts to."""
        calls: list[Callable[[], object]]
        calls = [partial(handler, *args) for handler, *args in self._apply(event) if handler]
        if self._quiet:
            self._quiet = event.type != "SYNCED"
            calls = []
        if self._staleness_changes(event) and self._on_stale:
            # The program hears of staleness before a change, and of its end after one.
            calls.insert(0 if self._stale else len(calls), partial(self._on_stale, self._stale))
        return calls

    def _staleness_changes(self, event: Event) -> bool:
        if event is _LOST or event.type == "RESET":
            self._catching_up = True
        elif event.type == "SYNCED":
            self._catching_up = False
        if not self._synced and event.type != "SYNCED":
            return False
        was_stale = self._stale
        self._stale = event.state.stale or (was_stale and self._catching_up)
        return self._stale != was_stale

    def _apply(self, event: Event) -> Iterator[tuple[Any, ...]]:
        if event.type == "RESET":
            self._unseen = set(self._known)
        elif event.type == "SYNCED":
            for key in sorted(self._unseen):
                old = _identity(key, self._known.pop(key))
                left_out = old.namespace in event.state.missing_namespaces
                yield self._on_delete, old, "LEFT_SCOPE" if left_out else "INFERRED"
            self._unseen = set()
        if (new := event.object) is None:
            return
        key = f"{new.namespace}/{new.name}"
        self._unseen.discard(key)
        known = self._known.pop(key, None)
        if event.type == "DELETED":
            yield self._on_delete, new, event.delete_reason or "INFERRED"
            return
        self._known[key] = f"{new.uid} {new.resource_version}"
        if known is None:
            yield self._on_add, new
        elif not known.startswith(f"{new.uid} "):
            yield self._on_delete, _identity(key, known), "INFERRED"
            yield self._on_add, new
        elif event.type == "RESYNC":
            yield self._on_update, new, new
        elif known != self._known[key]:
            yield self._on_update, event.old_object or _identity(key, known), new

    def _handler_failed(self) -> None:
        log.exception("a handler of the informer of %s failed", self._resource)


def _identity(key: str, known: str) -> Object:
    namespace, _, name = key.partition("/")
    uid, _, version = known.partition(" ")
    return Object(
        object_pb2.Object(
            namespace=namespace, name=name, uid=uid, resource_version=version, partial=True
        )
    )
