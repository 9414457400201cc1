"""A queue's definition: its sources, how their changes map to keys, and its lease."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, asdict, dataclass
from typing import Generic, TypeVar

from ._connection import AnyClient
from ._items import Item
from ._requests import Seconds, duration, fields_of
from ._retry import Retry
from .v1 import queue_pb2

_C = TypeVar("_C", bound=AnyClient)
_R = TypeVar("_R")

FLUSH_SECONDS = 5.0
"""How long a stopping controller waits for the sidecar to take its last outcomes."""


@dataclass(frozen=True, slots=True)
class Source:
    """Objects whose changes feed a queue. A bare resource name will do in its place."""

    resource: str
    _: KW_ONLY
    namespace: str = ""
    label_selector: str = ""
    field_selector: str = ""
    changed: Sequence[str] = ()
    """An update counts only where one of these paths differs."""
    cached_scope: bool = False


@dataclass(frozen=True, slots=True)
class ByPath:
    """The changed object names its primaries, at the paths `name` and `namespace`."""

    source: Source | str
    _: KW_ONLY
    name: str
    namespace: str = ""
    """Empty means the changed object's own namespace."""


@dataclass(frozen=True, slots=True)
class ByIndex:
    """Primaries refer to the changed object, in their `index`."""

    source: Source | str
    _: KW_ONLY
    index: str
    value: str = ""
    """The path in the changed object to look up. Empty means its name."""
    all_namespaces: bool = False


@dataclass(frozen=True, slots=True)
class ToKey:
    """Every change enqueues this one key, which need not name an object."""

    source: Source | str
    _: KW_ONLY
    name: str
    namespace: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Lease:
    """The coordination.k8s.io Lease that the sidecar must hold to hand out items."""

    namespace: str
    name: str


def _source(source: Source | str) -> queue_pb2.Source:
    if isinstance(source, str):
        return queue_pb2.Source(resource=source)
    return queue_pb2.Source(**fields_of(asdict(source)))


def _mapping(mapping: ByPath | ByIndex | ToKey) -> queue_pb2.Mapping:
    match mapping:
        case ByPath(source, name=name, namespace=namespace):
            by_path = queue_pb2.ByPath(name=name, namespace=namespace)
            return queue_pb2.Mapping(source=_source(source), by_path=by_path)
        case ByIndex(source, index=index, value=value, all_namespaces=everywhere):
            by_index = queue_pb2.ByIndex(index=index, value=value, all_namespaces=everywhere)
            return queue_pb2.Mapping(source=_source(source), by_index=by_index)
        case ToKey(source, name=name, namespace=namespace):
            key = queue_pb2.Key(name=name, namespace=namespace)
            return queue_pb2.Mapping(source=_source(source), key=key)
    raise TypeError(f"watches takes ByPath, ByIndex or ToKey, not {mapping!r}")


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
        watches: Sequence[ByPath | ByIndex | ToKey] = (),
        concurrency: int = 1,
        resync_period: Seconds | None = None,
        lease: Lease | None = None,
    ) -> None:
        if concurrency < 1:
            raise ValueError(f"concurrency must be at least 1, not {concurrency}")
        join = queue_pb2.Join(
            queue=queue,
            primary=_source(primary),
            owns=map(_source, [owns] if isinstance(owns, str) else owns),
            watches=map(_mapping, watches),
            concurrency=concurrency,
            resync_period=None if resync_period is None else duration(resync_period),
            lease=None if lease is None else asdict(lease),
        )
        self._join = queue_pb2.WorkRequest(join=join)
        self._connection = client._connection
        self._reconcile = reconcile
        self._retry = Retry(self._connection, f"queue {queue}")
        self._stopping = False
