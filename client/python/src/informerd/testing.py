"""Unit tests of a handler, with no sidecar and no cluster.

Make an item and call the handler with it. What the handler returns or raises is its outcome, and
`writes_of` has what it noted with `wrote` and `deleted`.
"""

from __future__ import annotations

import json
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, asdict, dataclass
from typing import Any, Literal

from ._items import Item, Trigger
from ._objects import Object
from .v1 import object_pb2, queue_pb2

__all__ = ["Write", "make_absent_item", "make_item", "make_object", "writes_of"]


@dataclass(frozen=True, slots=True)
class Write:
    """A write that a handler noted."""

    resource: str
    """The object's `apiVersion`, a slash and its `kind`."""
    name: str
    _: KW_ONLY
    namespace: str = ""
    deleted: bool = False


def make_object(body: Mapping[str, Any]) -> Object:
    """A copy of `body` as a read would return it. A missing UID or resourceVersion is made up."""
    return Object(_raw_object(body))


def make_item(
    body: Mapping[str, Any], *, attempt: int = 1, triggers: Sequence[Trigger] = ()
) -> Item:
    """An item whose object is `make_object(body)`."""
    obj = _raw_object(body)
    raw = queue_pb2.Item(namespace=obj.namespace, name=obj.name, object=obj)
    return _item(raw, attempt, triggers)


def make_absent_item(
    name: str,
    *,
    namespace: str = "",
    absent: Literal["NOT_FOUND", "NOT_SELECTED", "OUT_OF_SCOPE"] = "NOT_FOUND",
    attempt: int = 1,
    triggers: Sequence[Trigger] = (),
) -> Item:
    """An item that has no object."""
    return _item(queue_pb2.Item(namespace=namespace, name=name, absent=absent), attempt, triggers)


def writes_of(item: Item) -> list[Write]:
    """The writes that were noted on `item`, in their order."""
    return [
        Write(raw.resource, name, namespace=raw.namespace, deleted=bool(raw.gone_uid))
        for name, raw in item._writes
    ]


def _item(raw: queue_pb2.Item, attempt: int, triggers: Sequence[Trigger]) -> Item:
    raw.attempt = attempt
    for trigger in triggers:
        raw.triggers.add(**asdict(trigger))
    return Item(raw)


def _raw_object(body: Mapping[str, Any]) -> object_pb2.Object:
    given = body.get("metadata")
    if not isinstance(given, Mapping) or not given.get("name"):
        raise ValueError("the object needs a metadata.name")
    metadata = {"uid": str(uuid.uuid4()), "resourceVersion": "1", **given}
    return object_pb2.Object(
        namespace=metadata.get("namespace"),
        name=metadata["name"],
        uid=metadata["uid"],
        resource_version=metadata["resourceVersion"],
        json=json.dumps({**body, "metadata": metadata}),
    )
