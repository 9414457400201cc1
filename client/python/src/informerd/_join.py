"""A queue's definition: its sources, how their changes map to keys, its lease and its backoff."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, fields
from typing import TypeAlias

from ._requests import Seconds, duration, fields_of, index_name
from ._selectors import LabelSelector
from .v1 import queue_pb2


@dataclass(frozen=True, slots=True)
class Source:
    """Objects whose changes feed a queue. A bare resource name will do in its place."""

    resource: str
    _: KW_ONLY
    namespace: str = ""
    label_selector: LabelSelector = ""
    field_selector: str = ""
    changed: Sequence[str] = ()
    """An update counts only where one of these paths differs, or the object starts terminating."""
    cached_scope: bool = False
    filter: str = ""
    """A CEL expression on `object`, which an object must satisfy as it must the selectors."""
    changed_when: str = ""
    """As `changed`, with a CEL expression on `object` and `oldObject`."""
    optional: bool = False
    """If the cluster does not serve the resource, run without it, and follow it once it comes."""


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
    index: str | Sequence[str]
    """An index as `get_by_index` takes it, so a list of paths will do."""
    value: str = ""
    """The path in the changed object to look up. Empty means its name."""
    all_namespaces: bool = False


@dataclass(frozen=True, slots=True)
class BySelector:
    """A label selector ties the changed object to its primaries. Give one of the two paths, which
    leads to a map of labels, a LabelSelector object or a selector's text."""

    source: Source | str
    _: KW_ONLY
    in_primary: str = ""
    """A path in the primary. A change enqueues the primaries that select the changed object."""
    in_source: str = ""
    """A path in the changed object. A change enqueues the primaries that it selects."""
    all_namespaces: bool = False

    def __post_init__(self) -> None:
        if bool(self.in_primary) == bool(self.in_source):
            raise ValueError("BySelector takes exactly one of in_primary and in_source")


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


@dataclass(frozen=True, slots=True, kw_only=True)
class Backoff:
    """How long a failed key waits for its retry. The wait doubles with each failure in a row."""

    initial: Seconds | None = None
    """The first wait. The default is 5 ms."""
    max: Seconds | None = None
    """The longest wait. The default is 1,000 s."""


SourceMapping: TypeAlias = ByPath | ByIndex | BySelector | ToKey


def backoff_message(backoff: Backoff) -> queue_pb2.Backoff:
    return queue_pb2.Backoff(initial=duration(backoff.initial or 0), max=duration(backoff.max or 0))


def source_message(source: Source | str) -> queue_pb2.Source:
    if isinstance(source, str):
        return queue_pb2.Source(resource=source)
    options = {field.name: getattr(source, field.name) for field in fields(source)}
    return queue_pb2.Source(**fields_of(options))


def mapping_message(mapping: SourceMapping) -> queue_pb2.Mapping:
    match mapping:
        case ByPath(source, name=name, namespace=namespace):
            by_path = queue_pb2.ByPath(name=name, namespace=namespace)
            return queue_pb2.Mapping(source=source_message(source), by_path=by_path)
        case ByIndex(source, index=index, value=value, all_namespaces=everywhere):
            by_index = queue_pb2.ByIndex(
                index=index_name(index), value=value, all_namespaces=everywhere
            )
            return queue_pb2.Mapping(source=source_message(source), by_index=by_index)
        case BySelector(source):
            by_selector = queue_pb2.BySelector(
                in_primary=mapping.in_primary,
                in_source=mapping.in_source,
                all_namespaces=mapping.all_namespaces,
            )
            return queue_pb2.Mapping(source=source_message(source), by_selector=by_selector)
        case ToKey(source, name=name, namespace=namespace):
            key = queue_pb2.Key(name=name, namespace=namespace)
            return queue_pb2.Mapping(source=source_message(source), key=key)
    raise TypeError(f"watches takes ByPath, ByIndex, BySelector or ToKey, not {mapping!r}")
