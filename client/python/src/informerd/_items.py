"""What a controller's handler gets, and how its outcome becomes a `Done`."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, TypeVar

from ._log import log
from ._objects import Object, enum_names
from ._requests import Seconds, duration
from .v1 import queue_pb2

_ABSENCES = enum_names(queue_pb2.Item.Absence)
_MAX_ERROR_LENGTH = 1024

_T = TypeVar("_T")


@dataclass(frozen=True, slots=True)
class RequeueAfter:
    """Return it from a handler that succeeded, to get the key again after `delay` at the latest."""

    delay: Seconds


class TerminalError(Exception):
    """Raise it from a handler to fail with no retry until the next change."""


@dataclass(frozen=True, slots=True)
class Trigger:
    """One thing that enqueued a key."""

    cause: str
    """ADDED, MODIFIED or DELETED for a change to an object. Otherwise START, RESYNC, RETRY, REQUEUE
    or ENQUEUE. A later sidecar may have more."""
    _: KW_ONLY
    source: str = ""
    """For a change: `primary`, `owns[0]` or `watches[1]`. The other fields name the object."""
    resource: str = ""
    namespace: str = ""
    name: str = ""


def _trigger(raw: queue_pb2.Trigger) -> Trigger:
    return Trigger(
        raw.cause, source=raw.source, resource=raw.resource, namespace=raw.namespace, name=raw.name
    )


class Item:
    """One key to reconcile."""

    def __init__(self, raw: queue_pb2.Item) -> None:
        self.namespace: str = raw.namespace
        self.name: str = raw.name
        self.object: Object | None = Object(raw.object) if raw.HasField("object") else None
        """The primary as the cache held it when the item was sent."""
        self.absent: Literal["NOT_FOUND", "NOT_SELECTED", "OUT_OF_SCOPE"] | None
        self.absent = _ABSENCES.get(raw.absent)
        """Why there is no `object`. Only NOT_FOUND means that it does not exist."""
        self.attempt: int = raw.attempt
        """1, plus the number of consecutive failures of this key."""
        self.triggers: tuple[Trigger, ...] = tuple(map(_trigger, raw.triggers))
        """The first few things that enqueued the key. They are no record of every change."""
        self.more_triggers: bool = raw.more_triggers
        """There were more triggers than those."""
        self.cancelled = threading.Event()
        """Set when the item has overrun `item_timeout`, or its key may be with another worker. A
        long blocking handler should check it."""
        self._id = raw.id
        self._writes: list[tuple[str, queue_pb2.Write]] = []  # Each with its object's name.

    def wrote(self, written: _T) -> _T:
        """Notes what a create, update or patch returned, and returns it. This key will not come
        again before the cache holds that write. It takes a dict or a Kubernetes client's model."""
        self._note(written, deleted=False)
        return written

    def deleted(self, gone: object) -> None:
        """As `wrote`, for a delete. Pass the object as last seen: a delete may return a Status."""
        self._note(gone, deleted=True)

    def _note(self, obj: object, *, deleted: bool) -> None:
        body = obj.body if isinstance(obj, Object) else obj
        metadata = _field(body, "metadata")
        api_version = _field(body, "apiVersion", "api_version")
        kind = _field(body, "kind")
        version = _field(metadata, "resourceVersion", "resource_version")
        uid = _field(metadata, "uid") if deleted else ""
        needed = [api_version, kind, version, uid] if deleted else [api_version, kind, version]
        if not all(value and isinstance(value, str) for value in needed):
            raise ValueError(
                f"can't note a write of this {kind or type(obj).__name__}: pass an object with "
                "apiVersion, kind, metadata.resourceVersion and metadata.uid. In a test, have the "
                "mock return informerd.testing.make_object(...)"
            )
        write = queue_pb2.Write(
            resource=f"{api_version}/{kind}",
            namespace=_field(metadata, "namespace"),
            resource_version=version,
            gone_uid=uid,
        )
        self._writes.append((_field(metadata, "name") or "", write))

    def __repr__(self) -> str:
        return f"<Item {self.namespace}/{self.name}>" if self.namespace else f"<Item {self.name}>"


current_item: ContextVar[Item | None] = ContextVar("informerd_item", default=None)


def _field(holder: object, *spellings: str) -> Any:
    for name in spellings:
        value = holder.get(name) if isinstance(holder, Mapping) else getattr(holder, name, None)
        if value is not None:
            return value
    return None


def succeeded(item: Item, outcome: object) -> queue_pb2.Done:
    done = _done(item)
    if isinstance(outcome, RequeueAfter):
        done.requeue_after.CopyFrom(duration(outcome.delay))
    elif outcome is not None:
        raise TypeError(f"a handler returns None or RequeueAfter, not {type(outcome).__name__}")
    return done


def failed(item: Item, error: BaseException) -> queue_pb2.Done:
    if not item.cancelled.is_set():
        log.error("attempt %d at %s failed", item.attempt, item, exc_info=error)
    text = f"{type(error).__name__}: {error}"[:_MAX_ERROR_LENGTH]
    done = _done(item)
    done.error = text.encode(errors="replace").decode()  # Protobuf refuses lone surrogates.
    done.terminal = isinstance(error, TerminalError)
    return done


def to_retry(item: Item, why: str) -> queue_pb2.Done:
    """A failure that the library has decided on, whatever a handler returned."""
    done = _done(item)
    done.error = why
    return done


def _done(item: Item) -> queue_pb2.Done:
    return queue_pb2.Done(id=item._id, wrote=[write for _, write in item._writes])
