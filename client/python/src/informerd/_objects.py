"""What reads return: objects, lists, events and the cache's state.

Each copies what it needs out of its message, since a field of a protobuf message keeps the whole
batch alive. A body stays text until it is read.
"""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal, TypeAlias

from .v1 import cache_pb2, object_pb2, query_pb2

DeleteReason: TypeAlias = Literal["OBSERVED", "INFERRED", "LEFT_SELECTOR", "LEFT_SCOPE"]
JsonPatch: TypeAlias = list[dict[str, Any]]


def enum_names(enum: Any) -> dict[int, Any]:
    """Maps an enum's numbers to their names, leaving out the one that means unset."""
    return {number: name for name, number in enum.items() if number}


_STALE_REASONS = enum_names(object_pb2.State.Reason)


@dataclass(frozen=True, slots=True)
class ExpressionReport:
    """How a request's CEL expressions have fared. On a watch, it speaks of the current stream."""

    errors: int
    """How many times an expression failed on an object, as it does on a missing field."""
    first_error: str
    """The first failure, for people."""


@dataclass(frozen=True, slots=True)
class State:
    """How current an answer is."""

    resource_version: str
    """The answer reflects every change up to this version."""
    stale: bool
    """The sidecar is out of touch with the apiserver, so changes may be missing."""
    last_contact: datetime | None
    reason: str | None
    """Why it is stale, such as `UNREACHABLE` or `FORBIDDEN`."""
    message: str
    missing_namespaces: tuple[str, ...]
    """Namespaces asked for that the answer leaves out."""
    consistent: bool = False
    """Confirms the option `consistent`. On a watch, it speaks of the current stream's start."""
    expressions: ExpressionReport | None = None
    """None unless the request has a CEL expression."""


def state_of(raw: object_pb2.State) -> State:
    expressions = None
    if raw.HasField("expressions"):
        expressions = ExpressionReport(raw.expressions.errors, raw.expressions.first_error)
    return State(
        raw.resource_version,
        raw.stale,
        raw.last_contact.ToDatetime(UTC) if raw.HasField("last_contact") else None,
        _STALE_REASONS.get(raw.reason),
        raw.message,
        tuple(raw.missing_namespaces),
        raw.consistent,
        expressions,
    )


class Object:
    """One version of one Kubernetes object. `obj["spec"]` is short for `obj.body["spec"]`."""

    __slots__ = (
        "_body",
        "_state",
        "json",
        "name",
        "namespace",
        "partial",
        "resource_version",
        "uid",
    )

    def __init__(self, raw: object_pb2.Object, state: object_pb2.State | None = None) -> None:
        self.namespace: str = raw.namespace
        """Empty for a cluster-scoped object."""
        self.name: str = raw.name
        self.uid: str = raw.uid
        self.resource_version: str = raw.resource_version
        self.partial: bool = raw.partial
        """Fields may be missing: writing the object back whole would erase them."""
        self.json: str = raw.json
        """The body's exact text. Empty with `keys_only` or `as_struct`."""
        self._state = state
        self._body: dict[str, Any] | None = None
        if not self.json and raw.HasField("value"):
            from google.protobuf.json_format import MessageToDict  # Slow to import, rarely used.

            self._body = MessageToDict(raw.value)

    @property
    def body(self) -> dict[str, Any]:
        """The object as plain JSON values, parsed on first use. It is yours to change."""
        if self._body is None:
            if not self.json:
                raise ValueError(f"{self!r} has no body: only its identity is known")
            self._body = json.loads(self.json)
        return self._body

    @property
    def state(self) -> State | None:
        """The state of the `get` that returned this. Lists and events carry their own."""
        return None if self._state is None else state_of(self._state)

    @property
    def terminating(self) -> bool:
        """Whether the object has been deleted, and stays only until its finalizers are removed."""
        return bool(self["metadata"].get("deletionTimestamp"))

    def has_finalizer(self, name: str) -> bool:
        return name in self._finalizers()

    def add_finalizer_patch(self, name: str) -> JsonPatch | None:
        """A JSON Patch that adds a finalizer. None if the object has it, or is terminating."""
        if self.terminating or self.has_finalizer(name):
            return None
        return self._finalizers_patch([*self._finalizers(), name])

    def remove_finalizer_patch(self, name: str) -> JsonPatch | None:
        """A JSON Patch that removes a finalizer. None if the object does not have it."""
        if not self.has_finalizer(name):
            return None
        return self._finalizers_patch([other for other in self._finalizers() if other != name])

    def _finalizers(self) -> list[str]:
        return list(self["metadata"].get("finalizers") or ())

    def _finalizers_patch(self, finalizers: list[str]) -> JsonPatch:
        # The tests fail the patch if the object was replaced, or its finalizers have changed. The
        # apiserver leaves out an empty list, and a test for null matches a missing field.
        return [
            {"op": "test", "path": "/metadata/uid", "value": self.uid},
            {"op": "test", "path": "/metadata/finalizers", "value": self._finalizers() or None},
            {"op": "add", "path": "/metadata/finalizers", "value": finalizers},
        ]

    def __getitem__(self, key: str) -> Any:
        return self.body[key]

    def __contains__(self, key: str) -> bool:
        return key in self.body

    def __repr__(self) -> str:
        key = f"{self.namespace}/{self.name}" if self.namespace else self.name
        return f"<Object {key} at {self.resource_version}>"


class ObjectList(list[Object]):
    """One whole snapshot, in the apiserver's order."""

    state: State
    truncated: bool
    """`limit` left out an object."""
    resume_token: str = ""
    """A watch of the same resource, namespace and selectors goes on from this token. It is empty if
    the list is truncated, or comes from an index or from an older sidecar."""


ListPart: TypeAlias = cache_pb2.ListResponse | cache_pb2.GetByIndexResponse


def list_of(parts: Iterable[ListPart]) -> ObjectList:
    objects = ObjectList()
    for part in parts:
        objects.extend(map(Object, part.objects))
        objects.state = state_of(part.state)
        objects.truncated = part.truncated
        if isinstance(part, cache_pb2.ListResponse):
            objects.resume_token = part.resume_token
    return objects


class Page(list[Object]):
    """A part of one sorted snapshot, or all of it."""

    state: State
    total: int
    """How many objects of the snapshot match, whatever `limit` is."""
    next_page_token: str
    """The `page_token` of the next page. It is empty on the last one."""


def page_of(parts: Iterable[query_pb2.PageResponse]) -> Page:
    page = Page()
    for part in parts:
        page.extend(map(Object, part.objects))
        page.state = state_of(part.state)
        page.total = part.total
        page.next_page_token = part.next_page_token
    return page


@dataclass(slots=True)
class Event:
    """One step of a watch. A BOOKMARK brings only a newer `state` or `resume_token`."""

    type: Literal["ADDED", "MODIFIED", "DELETED", "SYNCED", "RESET", "RESYNC", "BOOKMARK"]
    state: State
    object: Object | None = None
    """None for SYNCED, RESET and BOOKMARK."""
    old_object: Object | None = None
    """The previous version, with `with_old`."""
    delete_reason: DeleteReason | None = None
    resume_token: str = ""
    """If not empty, a watch with this token goes on right after this event."""
